"""Asking a server's REST API whether it has loaded a version."""

import time
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from savedflow.releases.servers.table import SERVERS, TF_SERVING, Server
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.storage.spelling import shown

_ANSWER_SECONDS = 5


@dataclass(frozen=True)
class Loading:
    """``trouble`` is empty once the version is served. It is ``final`` if waiting cannot help."""

    trouble: str = ""
    final: bool = True


def status_url(
    server: str, name: str, kind: Server = TF_SERVING, is_one_of_many: bool = False
) -> str:
    """Where the server reports on the model ``name``, unless ``server`` names the model itself."""
    server = server.strip().rstrip("/")
    if server in SERVERS:
        raise InvalidArgumentError(
            "For sync, `server` is the address of a running server, as in http://localhost:8000, "
            "and not its kind, which the base knows. Leave it out, or for a host of this name "
            f"write http://{server}."
        )
    try:
        parts = urlsplit(server if "://" in server else f"http://{server}")
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise InvalidArgumentError(
            "`server` must be the address of the server's REST API, as in http://localhost:8501."
        )
    if not any(row.status_path in parts.path for row in SERVERS.values()):
        above = parts.path.removesuffix(kind.status_path.rstrip("/"))
        return parts._replace(path=f"{above}{kind.status_path}{quote(name, safe='')}").geturl()
    if is_one_of_many:
        raise InvalidArgumentError(
            f"{shown(server)} names one model, but this is a folder of bases. Give the server's "
            "address alone; each model is then asked for by its folder's name."
        )
    return parts.geturl()


class ServedModel:
    """One model on a server, which has ``timeout`` seconds to load each version."""

    def __init__(self, address: str, name: str, timeout: float) -> None:
        status_url(address, name)  # raises if it is no address
        self._address, self._name, self._timeout = address, name, timeout
        self._awaited: tuple[int, float] | None = None

    def loading(self, version: int, kind: Server) -> Loading:
        """Asks once, and does not wait."""
        if self._awaited is None or self._awaited[0] != version:
            self._awaited = version, time.monotonic() + self._timeout
        url = status_url(self._address, self._name, kind)
        found = self._ask(url, version, kind)
        if not found.trouble:
            self._awaited = None  # a server that restarts gets its time again
            return found
        trouble = f"{shown(url)} does not serve version {version}: {found.trouble}"
        return Loading(trouble, found.final or time.monotonic() >= self._awaited[1])

    def _ask(self, url: str, version: int, kind: Server) -> Loading:
        import requests  # it would add a tenth to every publish

        try:
            answer = requests.get(url, timeout=_ANSWER_SECONDS)
        except requests.RequestException:  # its text may hold the URL's credentials
            return Loading("it does not answer. Check that this is its REST port.", final=False)
        if not answer.ok:
            advice = "Check that it has a model of this name, whose base path is this folder."
            return Loading(f"it answers {answer.status_code}. {advice}", final=False)
        try:
            listed = kind.states(answer.json())
            served = [number for number, each in listed.items() if each["state"] == "AVAILABLE"]
            own = listed.get(version, {})
            failure = own.get("state") == "END" and own.get("status", {}).get("error_message")
        except (ValueError, KeyError, TypeError, AttributeError):
            return Loading(f"its answer is not {kind.title}'s model status. Check the address.")
        if max(served, default=None) == version:
            return Loading()
        instead = f"It serves version {max(served)}." if served else "It serves no version."
        if failure:
            return Loading(f"it failed to load it ({str(failure)[:1000]}). {instead} Roll back.")
        state = f"its state is {own['state']}" if own else "it has not seen it"
        return Loading(f"{state}. {instead} See the server's log.", final=False)
