// Gives solc-js the two commands of the native compiler that py-solc-x, Forge and Slither use.
const fs = require("fs");
const solc = require("solc");

function readImport(path) {
  try {
    return { contents: fs.readFileSync(path, "utf8") };
  } catch (error) {
    return { error: error.message };
  }
}

if (process.argv.includes("--standard-json")) {
  const chunks = [];
  process.stdin.on("data", (chunk) => chunks.push(chunk));
  process.stdin.on("end", () => {
    process.stdout.write(solc.compile(Buffer.concat(chunks).toString(), { import: readImport }));
  });
} else if (process.argv.includes("--version")) {
  console.log(`solc, the solidity compiler commandline interface\nVersion: ${solc.version()}`);
} else {
  console.error("Only --standard-json and --version are supported.");
  process.exitCode = 2;
}
