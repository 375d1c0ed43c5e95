"""The commands and their options. Each imports its work when it runs, so that start-up stays quick."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import FAILED, CommandError, UsageError
from learnpolicy_operator.cli.terminal.options import (
    Cluster,
    Confirmation,
    Context,
    Data,
    DryRun,
    EntryIds,
    Everywhere,
    EvictedAfter,
    Format,
    Json,
    Kubeconfig,
    MaybePolicyFile,
    Name,
    Namespace,
    PolicyFile,
    Reference,
    User,
    Users,
    Volume,
    Yes,
)
from learnpolicy_operator.cli.terminal.where import Where, in_cluster, only_policy_file, whole_cluster
from learnpolicy_operator.job.stopping import exit_now, stop_on_signals
from learnpolicy_operator.run.interruption import Interrupted

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from learnpolicy_operator.cli.commands.memories import Memories
    from learnpolicy_operator.cli.local.orders import Local

app = typer.Typer(
    help="Bound, flush and archive what PraisonAI agents learn.\n\n"
    "With --policy FILE a command needs no cluster. With a workload's NAME, or -A, it acts through the cluster.\n\n"
    "Exit codes: 0 done, 1 failed or partly failed, 2 bad usage or policy.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from learnpolicy import __version__

        print(f"learnpolicy {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _local(
    policy: Path, data: list[Path] | None, cluster: str | None, volume: str, where: Where | None = None
) -> "Local":
    from learnpolicy_operator.cli.local.orders import Local

    if where and where != Where():
        raise UsageError("-n, --context and --kubeconfig go with a NAME; with --policy, the file says all")
    if "" in (cluster, volume):
        raise UsageError("--cluster and --volume must not be empty")
    stop_on_signals()
    return Local(policy, data or [], cluster, volume)


def _reads_a_cluster(
    name: str | None, everywhere: bool, policy: Path | None, where: Where, data: list[Path] | None
) -> bool:
    if everywhere:
        whole_cluster(name, policy, where, data=data)
    elif name and not policy:
        in_cluster(name, data=data)
    else:
        return False
    stop_on_signals()  # So that the reader pods are removed.
    return True


def _memories(
    users: list[str],
    name: str | None,
    policy: Path | None,
    data: list[Path] | None,
    where: Where,
    cluster: str | None = None,
    volume: str = "local",
) -> "AbstractContextManager[Memories]":
    from learnpolicy_operator.cli.commands import memories
    from learnpolicy_operator.cli.terminal import arguments

    user = str(arguments.one_user_id(users))
    if name and _reads_a_cluster(name, False, policy, where, data):
        return memories.of_workload(name, where, user)
    return memories.in_directories(_local(only_policy_file(name, policy), data, cluster, volume, where), user)


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")],
    policy: PolicyFile,
    data: Data = None,
) -> None:
    """Run a Python program under a policy. The first --data becomes its PRAISONAI_HOME and its ./.praisonai."""
    from learnpolicy_operator.cli.commands import run as launch

    launch.run(policy, data or [], command)


@app.command()
def prune(
    name: Name = None,
    policy: MaybePolicyFile = None,
    data: Data = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    cluster_name: Cluster = None,
    volume: Volume = "local",
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Apply the limits, ship the archives and purge what is due."""
    where = Where(namespace, context, kubeconfig)
    if name and not policy:
        name = in_cluster(name, data=data, dry_run=dry_run)
        from learnpolicy_operator.cli.commands import prunes

        raise typer.Exit(prunes.prune(name, where, yes=yes, as_json=as_json))
    local = _local(only_policy_file(name, policy), data, cluster_name, volume, where)
    from learnpolicy_operator.cli.commands import tasks

    exit_now(tasks.prune(local, dry_run=dry_run, yes=yes, as_json=as_json))


@app.command()
def erase(
    users: Users,
    name: Name = None,
    everywhere: Everywhere = False,
    policy: MaybePolicyFile = None,
    data: Data = None,
    reference: Reference = None,
    confirmation: Confirmation = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    cluster_name: Cluster = None,
    volume: Volume = "local",
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Destroy a person's data, and leave a receipt."""
    from learnpolicy_operator.cli.pages.confirmation import Ticket
    from learnpolicy_operator.cli.terminal import arguments

    where = Where(namespace, context, kubeconfig)
    ticket = Ticket(arguments.user_ids(users), arguments.reference(reference), confirmation)
    if everywhere:
        whole_cluster(name, policy, where, data=data, dry_run=dry_run)
        from learnpolicy_operator.cli.commands import requests

        raise typer.Exit(requests.erase_everywhere(where, ticket, yes=yes, as_json=as_json))
    if name and not policy:
        name = in_cluster(name, data=data, dry_run=dry_run)
        from learnpolicy_operator.cli.commands import requests

        raise typer.Exit(requests.erase(name, where, ticket, yes=yes, as_json=as_json))
    local = _local(only_policy_file(name, policy), data, cluster_name, volume, where)
    from learnpolicy_operator.cli.commands import tasks

    exit_now(tasks.erase(local, ticket, dry_run=dry_run, yes=yes, as_json=as_json))


@app.command()
def restore(
    name: Name = None,
    policy: MaybePolicyFile = None,
    data: Data = None,
    user: Annotated[list[str] | None, typer.Option("--user", metavar="ID", help="Only this user's entries.")] = None,
    store: Annotated[str | None, typer.Option("--store", metavar="NAME", help="Only this store's entries.")] = None,
    ids: EntryIds = None,
    evicted_after: EvictedAfter = None,
    reference: Reference = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    cluster_name: Cluster = None,
    volume: Volume = "local",
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Move archived entries back into their stores."""
    from learnpolicy_operator.cli.terminal import arguments

    where = Where(namespace, context, kubeconfig)
    selection = (arguments.one_user_id(user), arguments.store(store), ids or None, arguments.moment(evicted_after))
    reference = arguments.reference(reference)
    if name and not policy:
        name = in_cluster(name, data=data, dry_run=dry_run)
        from learnpolicy_operator.cli.commands import requests

        raise typer.Exit(requests.restore(name, where, *selection, reference, as_json=as_json))
    local = _local(only_policy_file(name, policy), data, cluster_name, volume, where)
    from learnpolicy_operator.cli.commands import tasks

    exit_now(tasks.restore(local, *selection, reference, dry_run=dry_run, as_json=as_json))


@app.command()
def export(
    users: Users,
    name: Name = None,
    everywhere: Everywhere = False,
    policy: MaybePolicyFile = None,
    data: Data = None,
    format_: Format = "jsonl",
    reference: Reference = None,
    cluster_name: Cluster = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Print all that is held on a person."""
    from learnpolicy_operator.cli.commands.exporting import Export
    from learnpolicy_operator.cli.terminal import arguments

    where = Where(namespace, context, kubeconfig)
    wanted = Export(arguments.user_ids(users), arguments.reference(reference), as_page=format_ == "html")
    if _reads_a_cluster(name, everywhere, policy, where, data):
        from learnpolicy_operator.cli.commands import reads

        exit_now(reads.export(name, where, wanted))
    from learnpolicy_operator.cli.commands import tasks

    exit_now(tasks.export(_local(only_policy_file(name, policy), data, cluster_name, "local", where), wanted))


@app.command()
def facts(
    user: User,
    name: Name = None,
    policy: MaybePolicyFile = None,
    data: Data = None,
    message: Annotated[str | None, typer.Option(metavar="TEXT", help="Show what this message would recall.")] = None,
    as_json: Json = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """List a person's facts."""
    from learnpolicy_operator.cli.commands.facts import facts

    with _memories(user, name, policy, data, Where(namespace, context, kubeconfig)) as memories:
        code = facts(memories, message, as_json=as_json)
    exit_now(code)


@app.command()
def forget(
    user: User,
    name: Name = None,
    policy: MaybePolicyFile = None,
    data: Data = None,
    fact: Annotated[list[str] | None, typer.Option("--id", metavar="ID", help="The fact with this id.")] = None,
    matching: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="All that has this text.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Evict without asking.")] = False,
    as_json: Json = False,
    cluster_name: Cluster = None,
    volume: Volume = "local",
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Evict some of a person's facts, with the turns that they came from."""
    from learnpolicy_operator.cli.commands.facts import forget
    from learnpolicy_operator.cli.terminal import arguments

    where, choice = Where(namespace, context, kubeconfig), arguments.one_way_to_choose(fact, matching)
    with _memories(user, name, policy, data, where, cluster_name, volume) as memories:
        code = forget(memories, *choice, yes=yes, as_json=as_json)
    exit_now(code)


@app.command()
def audit(
    name: Name = None,
    everywhere: Everywhere = False,
    policy: MaybePolicyFile = None,
    data: Data = None,
    verify: Annotated[bool, typer.Option("--verify", help="Check the receipts, and each object against them.")] = False,
    as_json: Json = False,
    cluster_name: Cluster = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """List the receipts."""
    where = Where(namespace, context, kubeconfig)
    if _reads_a_cluster(name, everywhere, policy, where, data):
        from learnpolicy_operator.cli.commands import reads

        exit_now(reads.audit(name, where, verify=verify, as_json=as_json))
    from learnpolicy_operator.cli.commands.audit import audit
    from learnpolicy_operator.cli.local.orders import task_for

    task = task_for(
        _local(only_policy_file(name, policy), data, cluster_name, "local", where), "prune", needs_data=False
    )
    exit_now(audit(task, verify=verify, as_json=as_json))


@app.command()
def validate(files: Annotated[list[Path], typer.Argument(metavar="FILE...")], as_json: Json = False) -> None:
    """Check policy files, with no cluster."""
    from learnpolicy_operator.cli.commands.validate import validate

    raise typer.Exit(validate(files, as_json=as_json))


@app.command()
def status(
    name: Name = None,
    everywhere: Everywhere = False,
    policy: MaybePolicyFile = None,
    data: Data = None,
    as_json: Json = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Show policies, and explain what is not Ready. For one workload, read its pods' reports now."""
    from learnpolicy_operator.cli.commands import status

    where = Where(namespace, context, kubeconfig)
    if policy and everywhere:
        raise UsageError("give --policy FILE or -A, not both")
    if policy:
        local = _local(only_policy_file(name, policy), data, None, "local", where)
        exit_now(status.of_directories(local, as_json=as_json))
    in_cluster(name or "", data=data)
    stop_on_signals()  # So that the reader pods are removed.
    exit_now(status.status(name, where, all_namespaces=everywhere, as_json=as_json))


@app.command()
def report(
    file: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to write it.")] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Also read and check each workload's receipts.")] = False,
    as_json: Json = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Write a compliance report on a cluster, as one HTML page."""
    from learnpolicy_operator.cli.report import report

    stop_on_signals()  # So that the reader pods are removed.
    code = report(Where(namespace, context, kubeconfig), output=file, as_json=as_json, verify=verify)
    exit_now(code)


def main() -> None:
    is_plugin = os.path.basename(sys.argv[0]).startswith("kubectl-")
    try:
        app(prog_name="kubectl learnpolicy" if is_plugin else "learnpolicy")
    except CommandError as error:
        for line in str(error).splitlines():
            output.error(line)
        exit_now(error.exit_code)
    except Interrupted:
        print("\nerror: stopped; run the command again to finish its work", file=sys.stderr)
        exit_now(FAILED)
