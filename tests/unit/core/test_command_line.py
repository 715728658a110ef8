"""What the command line does before it needs a server."""

import pytest
from typer.testing import CliRunner

from podwake.cli.main import app
from podwake.errors import PodwakeError


def podwake(*args, **env):
    return CliRunner().invoke(app, args, env={"COLUMNS": "80", **env}, catch_exceptions=False)


@pytest.mark.parametrize("group", [(), ("why",), ("plan",), ("check",), ("audit",)])
def test_no_summary_of_a_command_is_cut_short(group):
    commands = podwake(*group, "--help").output.partition("Commands:")[2]
    assert commands and "..." not in commands


@pytest.mark.parametrize("words", [(), ("gone",), ("why", "pod")])
def test_help_is_also_a_command_as_in_kubectl(words):
    done = podwake("help", *words)
    assert (done.exit_code, done.output) == (0, podwake(*words, "--help").output)


def test_a_question_with_nobody_to_ask_names_both_ways(tmp_path):
    with pytest.raises(PodwakeError, match=r"`export` line .* `podwake connect URL`"):
        podwake(
            "gone", KUBECONFIG=str(tmp_path / "none"), PODWAKE_DATABASE_URL="", PODWAKE_SERVER=""
        )


def test_a_flag_may_be_set_to_true_as_in_kubectl_but_not_to_false():
    assert podwake("why", "drain", "n", "--force=true", "--help").exit_code == 0
    assert podwake("why", "drain", "n", "--force=false", "--help").exit_code == 2


def test_why_of_a_budget_points_to_the_budget_audit():
    with pytest.raises(PodwakeError, match="ask `check budgets`"):
        podwake("why", "pdb", "web")
