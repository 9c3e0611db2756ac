"""What is ignored is what git ignores."""

import os
import random
import stat
from pathlib import Path

import pytest

from context_time_machine.recorder.workspace.gitignore import tracked_paths
from context_time_machine.recorder.workspace.scanner import list_folder
from context_time_machine.recorder.workspace.selection import is_secret_file
from tests.support.workspaces import git, write

NAMES = ["a", "b", "ab", "a.log", "b.log", "a b", "#a", "!b", "a[", "build", "é"]
PIECES = [
    *NAMES,
    "*",
    "**",
    "?",
    "*.log",
    "a*",
    "[ab]",
    "[!a]",
    "[a-c]*",
    "[[:alpha:]]",
    r"\#a",
    r"\!b",
    "*b*",
    r"a\ b",
]


def kept(folder):
    listed = list_folder(str(folder), [])
    return {
        path
        for path, status in listed.items()
        if status and stat.S_ISREG(status.st_mode) and ".git/" not in path
    }


def kept_by_git(folder):
    return set(
        git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=folder).split("\0")
    ) - {""}


def random_patterns(chance):
    def pattern():
        body = "/".join(chance.choices(PIECES, k=chance.choice([1, 1, 1, 2, 3])))
        return chance.choice(["", "", "", "!", "/", "!/"]) + body + chance.choice(["", "", "", "/", " "])

    return chance.choice(["", "\ufeff"]) + chance.choice(["\n", "\r\n"]).join(pattern() for _ in range(4))


@pytest.mark.parametrize("seed", range(4))
def test_random_patterns_keep_what_git_keeps(project, seed):
    chance, names = random.Random(seed), [name for name in NAMES if name.isascii()]
    git("init")
    write({"inner/a/b": ""})
    for _ in range(120):
        path = Path(chance.choice(["", "inner"]), *chance.choices(names, k=chance.randint(1, 3)))
        if not path.exists() and not any(each.is_file() for each in path.parents):
            write({path: ""})
    git("add", "--force", "--", *(f":(literal){path}" for path in chance.sample(sorted(kept(project)), 5)))
    for _ in range(25):
        patterns = {
            name: random_patterns(chance) for name in (".gitignore", "inner/.gitignore", ".git/info/exclude")
        }
        write(patterns)
        assert kept(project) == kept_by_git(project), patterns


def test_a_folder_inside_a_repository_follows_its_patterns(project):
    git("init")
    write(
        {
            ".gitignore": "*.log\n/app/out/\n",
            "app/a.log": "",
            "app/kept.log": "",
            "app/out/x": "",
            "app/b": "",
        }
    )
    git("add", "--force", "app/kept.log")
    assert kept(project / "app") == {"b", "kept.log"}


def test_a_repository_that_ignores_the_whole_workspace_is_no_guide(project):
    git("init")
    write({".gitignore": "*\n", "app/a": ""})
    assert kept(project / "app") == {"a"}


def test_the_users_own_patterns_count(project):
    write({f"{os.environ['XDG_CONFIG_HOME']}/git/ignore": "*.swp\n", "a.swp": "", "a": ""})
    assert kept(project) == {"a"}


def test_what_was_installed_is_ignored_with_no_repository(project):
    write(
        {
            "env/pyvenv.cfg": "",
            "env/x": "",
            "node_modules/x": "",
            "target/CACHEDIR.TAG": "",
            "__pycache__/a": "",
            "a": "",
        }
    )
    assert kept(project) == {"a"}


@pytest.mark.parametrize("version", [2, 3, 4])
def test_every_version_of_the_index_is_read(project, version):
    files = [f"{'long' * 50}/{name}" for name in NAMES] + ["z"]
    git("init")
    write(dict.fromkeys([*files, "later"], ""))
    git("add", "--", *(f":(literal){name}" for name in files))
    git("add", *(["--intent-to-add"] if version > 2 else []), "later")
    git("update-index", "--index-version", str(version))
    assert tracked_paths(project / ".git/index") == {*files, "later", "long" * 50}


def test_secret_files_are_known_by_name():
    secret = [
        ".env",
        ".env.local",
        "prod.env",
        "server.key",
        "id_ed25519",
        ".npmrc",
        "secrets.toml",
        "credentials.json",
    ]
    plain = [
        ".env.example",
        "env.py",
        "keys.py",
        "id_ed25519.pub",
        "secrets.py",
        "tokenizer.json",
        ".environment",
    ]
    assert list(filter(is_secret_file, secret + plain)) == secret
