"""Gives a command a group of flags as one argument: how Prometheus is reached, what is read, and how it is shown."""

import functools
import gc
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from gputracker.cli.options import Config, HistoryAccess, Kubeconfig, OperatorUrl, Where, flag
from gputracker.presentation.result import Result
from gputracker.presentation.view import Format, View
from gputracker.telemetry.access import PrometheusAccess

_Result = TypeVar("_Result")
_Command = Callable[..., _Result]
# In each group, a flag is listed under the name of the field that it sets.
_OF_PROMETHEUS = {
    "url": Annotated[
        str | None, flag("prometheus-url", "The Prometheus that has the readings of GPUs.", metavar="URL")
    ],
    "selector": Annotated[
        str | None, flag("prometheus-selector", 'Read only series with these labels, such as cluster="prod".')
    ],
    "header_lines": Annotated[
        list[str] | None,
        flag("prometheus-header", "Send this header to Prometheus. May be repeated.", metavar="NAME=VALUE"),
    ],
    "token_file": Annotated[Path | None, flag("prometheus-token-file", "A file with Prometheus' bearer token.")],
    "basic_auth_file": Annotated[
        Path | None, flag("prometheus-basic-auth-file", "A file with USER:PASSWORD for Prometheus.")
    ],
    "ca_file": Annotated[Path | None, flag("prometheus-ca-file", "A file with the CA of Prometheus' certificate.")],
}
_OF_OIDC = {
    "issuer_url": Annotated[
        str | None, flag("oidc-issuer-url", "Accept this provider's ID tokens on --read-api-port.", metavar="URL")
    ],
    "client_id": Annotated[str | None, flag("oidc-client-id", "The audience that an ID token must have.")],
    "username_claim": Annotated[str | None, flag("oidc-username-claim", "The claim with the name. Default: email.")],
    "username_prefix": Annotated[str | None, flag("oidc-username-prefix", "Text to put before each user's name.")],
    "groups_claim": Annotated[str | None, flag("oidc-groups-claim", "The claim with the groups. Default: groups.")],
    "groups_prefix": Annotated[str | None, flag("oidc-groups-prefix", "Text to put before each group's name.")],
    "ca_file": Annotated[Path | None, flag("oidc-ca-file", "A file with the CA of the provider's certificate.")],
}
_OF_HISTORY = {
    "url": Annotated[
        str | None,
        flag("history", "The history database: sqlite:///PATH or postgresql://USER@HOST/DATABASE.", metavar="URL"),
    ],
    "cluster": Annotated[str | None, flag("cluster-name", "The cluster's name, if the history database has several.")],
}
_OF_CLUSTERS = {
    "dumps": Annotated[
        list[str] | None,
        flag(
            "file",
            "Read saved `kubectl get` output in place of a cluster; - is stdin. May be repeated.",
            "-f",
            metavar="[CLUSTER=]DUMP",
        ),
    ],
    "kubeconfig": Kubeconfig,
    # Its variable is read by `asking.py`, as typer would split a name that has a space.
    "contexts": Annotated[
        list[str] | None,
        typer.Option("--context", help="The kubeconfig's context to use. May be repeated.", metavar="NAME"),
    ],
    "all_contexts": Annotated[bool, flag("all-contexts", "Read the cluster of every context in the kubeconfig.")],
    "cluster_label": Annotated[
        str | None, flag("prometheus-cluster-label", "The Prometheus label that has each cluster's name.")
    ],
    "config": Config,
    "operator_url": OperatorUrl,
    "no_operator": Annotated[bool, flag("no-operator", "Read the cluster's objects, and do not ask its operator.")],
}
_OF_VIEW = {
    "output": Annotated[Format, flag("output", "The output format.", "-o", case_sensitive=False)],
    "sort_by": Annotated[
        str | None, flag("sort-by", "Sort by a column or a JSON path. --sort-by=-free puts the largest first.")
    ],
    "no_headers": Annotated[bool, flag("no-headers", "Print only the rows, unwrapped. Notes go to stderr.")],
    "watch": Annotated[bool, flag("watch", "Print again whenever the answer changes.", "-w")],
    "all_namespaces": Annotated[
        bool, flag("all-namespaces", "Show all namespaces, even with --namespace. This is the default.", "-A")
    ],
}
_OF_FILTER = {
    "namespace": Annotated[str | None, flag("namespace", "Only this namespace.", "-n")],
    "job": Annotated[str | None, flag("job", "Only this job: NAME or KIND/NAME. * matches any text.", "--workload")],
    "pod": Annotated[str | None, flag("pod", "Only this pod. * matches any text.")],
    "person": Annotated[str | None, flag("person", "Only this person's pods.", "--user", "-u")],
    "queue": Annotated[str | None, flag("queue", "Only this queue.")],
    "node": Annotated[list[str] | None, flag("node", "Only this node. May be repeated.", metavar="NAME")],
    "model": Annotated[str | None, flag("model", "Only this GPU model, such as A100.")],
    "pool": Annotated[str | None, flag("pool", "Only the nodes of this GPUTracker.")],
    "state": Annotated[
        str | None,
        flag(
            "state", "Only this state: of a node (Cordoned), a holder (idle), a wait (Queued) or a past job (Failed)."
        ),
    ],
    "search": Annotated[str | None, flag("search", "Words that must all occur in a row, as in the web page's search.")],
}


def with_filter(command: _Command[_Result]) -> _Command[_Result]:
    def make_filter(**values: Any) -> object:
        from gputracker.answers.filters import Filter

        return Filter.of(**values)

    return _with_group(command, "wanted", make_filter, _OF_FILTER)


def empty_filters(context: typer.Context) -> list[str]:
    """Returns the filters that were given as empty text, as by a shell variable that is not set."""
    values = ((name, context.params[f"wanted_{name}"]) for name in _OF_FILTER)
    texts = ((name, text) for name, value in values for text in ([value] if isinstance(value, str) else value or ()))
    return [name for name, text in texts if not text.strip()]


def with_prometheus(command: _Command[_Result]) -> _Command[_Result]:
    return _with_group(command, "access", PrometheusAccess, _OF_PROMETHEUS)


def with_oidc(command: _Command[_Result]) -> _Command[_Result]:
    return _with_group(command, "oidc", dict, _OF_OIDC)


def with_history(command: _Command[_Result]) -> _Command[_Result]:
    def make_access(**values: str) -> HistoryAccess:
        return HistoryAccess(**{name: value.strip() for name, value in values.items() if value.strip()})

    return _with_group(command, "history", make_access, _OF_HISTORY)


def with_clusters(command: _Command[_Result]) -> _Command[_Result]:
    return _with_group(command, "where", Where, _OF_CLUSTERS)


def printed(command: Callable[..., Result]) -> Callable[..., int]:
    """Prints the command's result, once or for as long as it is watched."""

    @functools.wraps(command)
    def run(view: View, **arguments: Any) -> int:
        # Most of what a command makes is kept until it has printed, so looking for garbage often would only take time.
        gc.set_threshold(200_000)
        from gputracker.cli.showing import show

        if view.all_namespaces and "wanted" in arguments:
            arguments["where"] = replace(arguments["where"], own_namespace=arguments["wanted"].value("namespace"))
            arguments["wanted"] = arguments["wanted"].without("namespace")
        return show(lambda: command(view=view, **arguments), view)

    return _with_group(run, "view", View, _OF_VIEW)


def _with_group(
    command: _Command[_Result], name: str, make: Callable[..., object], flags: Mapping[str, Any]
) -> _Command[_Result]:
    """The flags take the place of the argument `name`, which gets what `make` returns for their values."""

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> _Result:
        given = {field: value for field in flags if (value := arguments.pop(f"{name}_{field}"))}
        return command(**{name: make(**given)}, **arguments)

    parameters = [parameter for key, parameter in inspect.signature(command).parameters.items() if key != name]
    for field, kind in flags.items():
        default = value if isinstance(value := getattr(make, field, None), bool | Format) else None
        parameters.append(
            inspect.Parameter(f"{name}_{field}", inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        )
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped
