"""Wrote `stored/`. It runs only in a checkout of 58e8af1, the release of format 1: `python write_stored.py OUT`.

Each archive holds what that release left, less its logs, and `answers.json` holds what it said of them.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd

PASSWORD = "format one"
MODEL_FILE = """\
from torch import nn


def build_model(input_shape, outputs):
    first = nn.Linear(input_shape[0], 6).requires_grad_(False)
    return nn.Sequential(first, nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, outputs))
"""
SMALL = ("model.hidden=[6]", "stop.rounds=2")
RUNS = {
    "plain": ("--nodes=6", "--groups=2", "--attack=noise:1"),
    "compressed": ("--set=compression=auto", "--set=momentum=0.5", "--set=imdus.claims=true"),
    "light": ("--set=verify=light", "--set=step.count=2", "--set=credit=sigmoid"),
    "private": ("--set=privacy.epsilon=8",),
    "split": ("--set=split=2", "--set=model.hidden=[6, 6]"),
    "model-file": ("--set=model.file=model.py",),
    "regression": ("--target=torque", "--set=strategy=median"),
}
SITE_FILE = """\
key = "{name}.json"

[datasets.machines]
path = "machines.csv"
publishers = ["{publisher}"]
"""
DEMO_FILE = """\
name = "digits"
dataset = "digits"
validation = "validation.npz"
data.kind = "classification"
model.hidden = [4]
stop.rounds = 2
"""
TASK_FILE = """\
name = "failures"
dataset = "machines"
validation = "validation.csv"
data.target = "state"
model.hidden = [6]
stop.rounds = 2
"""


def table(rows, seed):
    random = np.random.default_rng(seed)
    heat, torque = random.normal(300, 4, rows).round(1), random.normal(40, 9, rows).round(1)
    kind = random.choice(["lathe", "mill", "press"], rows)
    is_worn = (heat - 300) / 4 + (torque - 40) / 9 + (kind == "press") + random.normal(0, 0.5, rows) > 0.4
    heat[random.random(rows) < 0.05] = np.nan
    return pd.DataFrame({"kind": kind, "heat": heat, "torque": torque, "state": np.where(is_worn, "worn", "sound")})


def bgfl(*arguments, check=True):
    done = subprocess.run([sys.executable, "-m", "bgfl", *map(str, arguments)], capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done.stdout


def asked(*arguments):
    return json.loads(bgfl(*arguments, "--json", check=False))


def wait_until(is_met):
    while not is_met():
        time.sleep(0.05)


@contextmanager
def running(*arguments):
    with subprocess.Popen([sys.executable, "-m", "bgfl", *map(str, arguments)]) as process:
        try:
            yield
        finally:
            process.terminate()


def approval():
    return f"--approve={sha256(MODEL_FILE.encode()).hexdigest()}"


def write_run(name):
    options = ("--target=state", "--nodes=3", *(f"--set={each}" for each in SMALL), *RUNS[name])
    summary = asked("run", "--data=machines.csv", *options, f"--out={name}")
    Path(name, "report.html").unlink()
    return {
        "model_cid": summary["model_cid"],
        "credits": summary["credits"],
        "audit": asked("audit", name, approval()),
        "predictions": bgfl("predict", name, "new.csv"),
    }


def write_cheat(name, description):
    """The leader of seat 1 poisons its group's model, and the voters do as `description` says."""
    from bgfl.testbed.run_folder import RunFolder

    from tests.harness import Trial
    from tests.system.dishonest import DISHONEST

    trial = Trial(Path(name).absolute())
    settings = {"name": "poisons the model", "description": description, "groups.count": 3, "stop.rounds": 2}
    trial.launch([DISHONEST] * 6, settings, site=lambda index: {"compute": 12 if index == 0 else 10})
    trial.finish()
    trial.close()
    RunFolder(Path(name)).save_key(trial.key)
    for path in (*Path(name).glob("node-*"), *Path(name).glob("data-*")):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return {"audit": asked("audit", name)}


def listings(tasks):
    by_task = {command: {task: asked(command, task) for task in tasks} for command in ("credits", "models", "audit")}
    return {"tasks": asked("tasks"), "nodes": asked("credits"), **by_task}


def write_testbed():
    """Tasks 1 to 3 finish, and task 4 is left running. The demo gets a smaller task file, to keep the folder small."""
    demo = Path("testbed/tasks/digits")
    for folder in (demo, Path("testbed/testbed")):
        folder.mkdir(parents=True)
    np.savez(demo / "validation.npz", x=np.random.default_rng(0).integers(17, size=(40, 64)), y=np.arange(40) % 10)
    (demo / "task.toml").write_text(DEMO_FILE)
    os.environ["BGFL_HOME"] = str(Path("testbed").absolute())
    small = [f"--set={each}" for each in SMALL]
    bgfl("up", "--sites=1", "--nodes-per-site=3", "--port=0", "--data=machines.csv", "--target=state", *small)
    try:
        task = "testbed/tasks/machines/task.toml"
        bgfl("publish", task, "--wait")
        bgfl("export", 2, "--out=testbed-export")
        bgfl("publish", task, "--wait", "--set=model.start_from=testbed-export")
        answers = listings([1, 2, 3]) | {"predictions": bgfl("predict", "testbed-export", "new.csv")}
        bgfl("publish", task, "--set=stop.rounds=10000", "--set=training.epochs=2000")
    finally:
        bgfl("down")
    for path in (*Path("testbed").rglob("digits.*.npz"), Path("testbed/testbed/publisher/consortium.json")):
        path.unlink()  # every start writes them again
    shutil.rmtree(demo)
    return answers


def write_consortium():
    """Two organisations, as the guide for real sites has them. Task 1 is plain, and task 2 private."""
    Path("consortium").mkdir()
    os.chdir("consortium")
    os.environ["BGFL_PASSWORD"] = PASSWORD
    table(200, 3).to_csv("machines.csv", index=False)
    table(80, 4).to_csv("validation.csv", index=False)
    Path("task.toml").write_text(TASK_FILE)
    addresses = {"admin": bgfl("keys", "new", "admin.json").strip()}
    for name in ("alpha", "beta"):
        addresses[name] = bgfl("keys", "new", f"{name}.json", f"--name={name}", "--host=127.0.0.1").strip()
    for name in ("alpha", "beta"):
        site = SITE_FILE.format(name=name, publisher=addresses["beta"])
        Path(f"{name}.toml").write_text(f'folder = "{name}-node"\n{site}')
    with running("consortium", "chain", "--key=admin.json"):
        wait_until(Path("consortium.json").exists)
        bgfl("consortium", "admit", "alpha.card.json", "--role=node", "--key=admin.json")
        bgfl("consortium", "admit", "beta.card.json", "--role=node", "--role=publisher", "--key=admin.json")
        with (
            running("consortium", "ipfs", "--key=beta.json"),
            running("node", "alpha.toml"),
            running("node", "beta.toml"),
        ):
            wait_until(lambda: all(each["endpoint"] for each in asked("consortium", "members")))
            os.environ["BGFL_KEY"] = "beta.json"
            bgfl("publish", "task.toml", "--wait")
            bgfl("publish", "task.toml", "--wait", "--set=privacy.epsilon=4")
            answers = listings([1, 2]) | {"addresses": addresses, "budget": asked("budget", "alpha.toml")}
    del os.environ["BGFL_KEY"]
    os.chdir("..")
    return answers


def pack(name, out):
    def cleaned(entry):
        path = Path(entry.name)
        if path.suffix == ".lock" or path.name in ("logs", "LOG", "LOG.old", "api", "lock", "alive", "ready"):
            return None
        if path.suffix == ".log" and "datastore" not in path.parts:
            return None
        return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(out / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(name, filter=cleaned)


def main(out):
    table(300, 1).to_csv("machines.csv", index=False)
    table(12, 2).to_csv("new.csv", index=False)
    Path("model.py").write_text(MODEL_FILE)
    answers = {name: write_run(name) for name in RUNS}
    answers["refused"] = write_cheat("refused", "")
    answers["colluded"] = write_cheat("colluded", "accepts everything")
    answers["testbed"] = write_testbed()
    answers["consortium"] = write_consortium()
    for name in (*answers, "testbed-export"):
        pack(name, out)
    shutil.copy("new.csv", out)
    (out / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    os.chdir(tempfile.mkdtemp())
    main(target)
