"""The dispatcher, polled by hand against a real server, with real processes for its runs."""

import uuid
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from prefect import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.states import Cancelling, Scheduled
from prefect.types.entrypoint import EntrypointType

from savedflow.deployments import dispatching
from support.dispatched import act
from support.prefect_server import eventually


class Served:
    def __init__(self, client, folder):
        self.client, self.folder, self.name = client, folder, uuid.uuid4().hex
        made = RunnerDeployment.from_flow(
            act, self.name, entrypoint_type=EntrypointType.MODULE_PATH
        )
        self.id = made.apply()
        self.dispatcher = dispatching.Dispatcher(client, {self.id: made}, limit=1)

    def create(self, how, **options):
        parameters = {"how": how, "folder": str(self.folder)}
        return self.client.create_flow_run_from_deployment(
            self.id, parameters=parameters, **options
        ).id

    def state(self, run):
        self.dispatcher.poll()
        return self.client.read_flow_run(run).state

    def until(self, run, name):
        return eventually(lambda: (state := self.state(run)).name == name and state, 60)


@pytest.fixture
def served(prefect_server, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatching, "RETRY_SECONDS", (0,))
    with get_client(sync_client=True) as client:
        yield Served(client, tmp_path)


def test_a_run_waits_for_room_and_a_cancelled_one_makes_it(served):
    later = served.create("later", state=Scheduled(scheduled_time=datetime.now(UTC) + timedelta(1)))
    first, second = served.create("hang"), served.create("crash")
    served.until(first, "Running")
    assert served.state(second).is_scheduled()
    served.client.set_flow_run_state(first, Cancelling())
    served.until(first, "Cancelled")
    assert "status 3" in served.until(second, "Crashed").message
    assert served.state(later).is_scheduled()


def test_a_suspended_run_holds_no_place_and_resumes(served):
    waiting, other = served.create("suspend"), served.create("fail")
    assert "its own fault" in served.until(other, "Failed").message
    assert served.state(waiting).name == "Suspended"
    served.client.resume_flow_run(waiting, run_input={"value": "approved"})
    served.until(waiting, "Completed")
    assert (served.folder / "suspend").read_text() == "approved"


def test_the_servers_fault_is_retried_only_where_that_is_safe(served, monkeypatch):
    assert "server failed" in served.until(served.create("overload"), "Crashed").message
    (served.folder / "overload").unlink()
    monkeypatch.setattr(dispatching, "_REPEATABLE", ["support.dispatched.act"])
    served.until(run := served.create("overload"), "Completed")
    assert served.client.read_flow_run(run).run_count == 2


def test_a_run_whose_claim_got_no_answer_is_not_left_pending(served, monkeypatch):
    run, claim = served.create("nothing"), served.client.set_flow_run_state

    def unanswered(*arguments):
        claim(*arguments)
        raise httpx.ReadTimeout("lost")

    with monkeypatch.context() as patch:
        patch.setattr(served.client, "set_flow_run_state", unanswered)
        with pytest.raises(httpx.ReadTimeout):
            served.dispatcher.poll()
    served.until(run, "Completed")
