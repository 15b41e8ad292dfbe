"""A stand-in for npm plays the registry, so nothing here reaches a network."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.services import tools
from bgfl.services.gateway import LocalChain
from bgfl.services.kubo import Kubo
from tests.testbed.support import ADMIN

WORKING_NPM = """
for package; do :; done
echo "$package" >> ../installs
folder="node_modules/${package%@*}/bin"
mkdir -p "$folder" && printf '#!/bin/sh\\n' > "$folder/anvil" && chmod +x "$folder/anvil"
"""


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BGFL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("BGFL_NODE_PROGRAM", str(program(tmp_path / "node", "")))
    monkeypatch.delenv("BGFL_ANVIL_PROGRAM", raising=False)
    monkeypatch.delenv("BGFL_IPFS_PROGRAM", raising=False)
    return tmp_path / "cache"


def test_a_failed_installation_says_what_to_install_and_is_tried_again(tmp_path, empty_cache):
    program(tmp_path / "npm", "mkdir node_modules; printf 'npm error\\nnetwork is down\\n' >&2; exit 1")
    with pytest.raises(UnavailableError) as failure:
        LocalChain(tmp_path / "chain", ADMIN.address).start()
    assert failure.match(r"^could not install Foundry's anvil .*network is down; .* BGFL_ANVIL_PROGRAM to its path$")
    assert not (tmp_path / "chain").exists()

    program(tmp_path / "npm", WORKING_NPM)
    assert tools.find("anvil").is_file()


def test_an_unusable_cache_gives_one_message(empty_cache):
    empty_cache.write_text("a file in the folder's place")
    with pytest.raises(UnavailableError, match=r"^could not install Kubo .* set BGFL_IPFS_PROGRAM to its path$"):
        tools.find("ipfs")


def test_callers_at_once_install_once(tmp_path, empty_cache):
    program(tmp_path / "npm", WORKING_NPM)
    with ThreadPoolExecutor(4) as pool:
        (found,) = set(pool.map(tools.find, ["anvil"] * 4))
    assert found.is_relative_to(empty_cache)
    (package,) = (empty_cache / "installs").read_text().split()
    assert package.endswith(f"@{tools.FOUNDRY_VERSION}")


def test_the_users_own_programs_run_and_nothing_is_installed(tmp_path, monkeypatch):
    for tool in "anvil", "ipfs":
        own = program(tmp_path / f"my {tool}", f'touch "$0 ran"; exec "{tools.find(tool)}" "$@"')
        monkeypatch.setenv(f"BGFL_{tool.upper()}_PROGRAM", str(own))
    monkeypatch.setenv("BGFL_CACHE_DIR", str(tmp_path / "cache"))
    with LocalChain(tmp_path / "chain", ADMIN.address), Kubo(tmp_path / "ipfs"):
        assert len(list(tmp_path.glob("my * ran"))) == 2
    assert not (tmp_path / "cache").exists()


def test_a_setting_that_names_no_program_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("BGFL_IPFS_PROGRAM", str(tmp_path))
    with pytest.raises(InputError, match=r"BGFL_IPFS_PROGRAM is .* which is not a program"):
        tools.find("ipfs")
