"""The options that several commands have."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Name = Annotated[
    str | None, typer.Argument(metavar="[NAME]", help="A workload, such as deployment/support, or a LearnPolicy.")
]
Everywhere = Annotated[bool, typer.Option("--all-namespaces", "-A", help="The whole cluster.")]
PolicyFile = Annotated[Path, typer.Option("--policy", metavar="FILE", help="The policy, as YAML.")]
MaybePolicyFile = Annotated[Path | None, typer.Option("--policy", metavar="FILE", help="The policy, as YAML.")]
Data = Annotated[
    list[Path] | None, typer.Option("--data", metavar="DIR", help="A PraisonAI data directory. May be repeated.")
]
Cluster = Annotated[
    str | None,
    typer.Option(
        "--cluster",
        metavar="NAME",
        help="With --policy: the cluster in object keys. Default: status.cluster in the file, else default.",
    ),
]
Volume = Annotated[str, typer.Option("--volume", metavar="NAME", help="With --policy: the volume in object keys.")]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", metavar="NAME", help="The namespace.")]
Context = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context.")]
Kubeconfig = Annotated[Path | None, typer.Option("--kubeconfig", metavar="FILE", help="The kubeconfig file.")]
Users = Annotated[list[str], typer.Option("--user", metavar="ID", help="The person's exact id. Repeat it for each.")]
User = Annotated[list[str], typer.Option("--user", metavar="ID", help="The person's exact id.")]
Reference = Annotated[
    str | None, typer.Option("--reference", metavar="TEXT", help="Such as a ticket's number. Up to 200 characters.")
]
Confirmation = Annotated[
    Path | None, typer.Option("--confirmation", metavar="FILE", help="Write the result there, as one HTML page.")
]
Format = Annotated[Literal["jsonl", "html"], typer.Option("--format", help="JSON Lines, or one page for the person.")]
EntryIds = Annotated[list[str] | None, typer.Option("--id", metavar="ID", help="Only this entry. May be repeated.")]
EvictedAfter = Annotated[
    str | None, typer.Option(metavar="TIME", help="Only entries evicted after this ISO time (default zone: UTC).")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="With --policy: change nothing, and say what would be done.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Destroy without asking.")]
