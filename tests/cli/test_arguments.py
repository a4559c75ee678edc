import subprocess
import sys

import pytest

from thawrec.cli.main import COMMANDS, main


def get_usage_error(capsys, *arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(arguments)
    assert exit_info.value.code == 2
    return capsys.readouterr().err


def get_imported_modules(source):
    process = subprocess.run([sys.executable, "-X", "importtime", "-c", source], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


def test_no_arguments_lists_the_commands(capsys):
    with pytest.raises(SystemExit):
        main([])
    assert "compare every strategy" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command_line", "suggestion"),
    [
        ("replay --rating a.csv", "Did you mean --ratings?"),
        ("consume --state_dir=state", "Did you mean --state-dir?"),
        ("evaluate a.csv", "Each file needs a flag"),
        ("get zoe fred", "See 'thawrec get --help'"),
        ("replay --strategy blen", "invalid choice"),
    ],
)
def test_a_usage_error_has_a_suggestion(capsys, command_line, suggestion):
    assert suggestion in get_usage_error(capsys, *command_line.split())


def test_a_secret_is_never_suggested_as_a_flag(capsys):
    assert "Did you mean --redis-password-file?" in get_usage_error(capsys, "status", "--redis-password")


def test_a_missing_setting_is_described(capsys):
    assert main(["consume"]) == 1
    assert "--state-dir (THAWREC_STATE_DIR) is required: the directory for checkpoints" in capsys.readouterr().err


def test_an_invalid_variable_is_named(monkeypatch, capsys):
    monkeypatch.setenv("THAWREC_JSON", "maybe")
    assert main(["status"]) == 1
    assert "--json (THAWREC_JSON): Input should be a valid boolean" in capsys.readouterr().err


@pytest.mark.parametrize("variable", ["THAWREC_KAFKA", "THAWREC_KAFKA_OPTION"])
def test_a_validation_error_omits_the_value(variable, monkeypatch, capsys):
    monkeypatch.setenv(variable, "user:'hunter2@/")
    assert main(["dead-letters"]) == 1
    stderr = capsys.readouterr().err
    assert f"({variable})" in stderr and "hunter2" not in stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_imports_no_slow_library(command):
    modules = get_imported_modules(f"from thawrec.cli.main import main; main(['{command}', '--help'])")
    assert "pydantic" in modules
    assert not {"numpy", "pyarrow", "kafka", "redis", "rich", "asyncio", "pydantic_settings"} & modules


def test_importing_the_client_libraries_does_not_import_pydantic_settings():
    assert "pydantic" not in get_imported_modules("from thawrec.stream.redis.reader import Reader")
    assert "pydantic_settings" not in get_imported_modules("from thawrec.producers import Producer")
