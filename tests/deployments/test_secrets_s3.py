import base64
import uuid

from prefect.blocks.system import Secret

from support import servers, web
from support.prefect_server import eventually
from support.training import export, served, write_checkpoint
from support.unattended import deployment, ended_runs, running

PASSWORD, WRONG = "hunter2-of-the-site", "swordfish-but-wrong"


def test_no_password_reaches_the_database(tmp_path, s3_store, prefect_server, capsys):
    """The block's own value is there too, but encrypted."""
    good, bad = (f"p{uuid.uuid4().hex[:8]}" for _ in range(2))
    Secret(value=servers.SECRET).save(good)
    export(tmp_path / "site/template", 0)
    write_checkpoint(s3_store / "run/ckpt-1.npz", 5)
    login = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    with web.serve(tmp_path / "site", authorization=f"Basic {login}") as site:
        host, file = site.url.removeprefix("http://"), tmp_path / "pipelines.toml"
        file.write_text(
            f"""
            [pipelines.{good}]
            checkpoints = "{s3_store}/run"
            template = "http://me:${{SITE_PASSWORD}}@{host}/template"
            destination = "{s3_store}/base"
            cron = "0 0 29 2 *"

            [pipelines.{good}.storage_options]
            key = "{servers.KEY}"
            secret = "${{block:{good}}}"
            endpoint_url = "{s3_store.storage_options["endpoint_url"]}"
            client_kwargs = {{ region_name = "us-east-1" }}

            [pipelines.{bad}]
            model = "http://me:{WRONG}@{host}/template"
            destination = "base"
            """
        )
        with running("savedflow", "serve", file, SITE_PASSWORD=PASSWORD):
            for name in (good, bad):
                prefect_server.post(
                    f"/deployments/{deployment(prefect_server, name)['id']}/create_flow_run"
                )
            ended = [ended_runs(prefect_server, name, 1)[0] for name in (good, bad)]
            for run in ended:
                logs = {"logs": {"flow_run_id": {"any_": [run["id"]]}}}
                eventually(
                    lambda logs=logs: (
                        "Finished in state" in str(prefect_server.post("/logs/filter", **logs))
                    )
                )
    printed = capsys.readouterr().out
    assert [run["state_name"] for run in ended] == ["Published", "Failed"], printed
    assert f"http://***@{host}/template" in ended[1]["state"]["message"]
    assert served(s3_store / "base") == 5
    written = [(s3_store / "base" / path).read() for path in (s3_store / "base").walk()]
    everything = b"".join([prefect_server.stored_bytes(), printed.encode(), *written])
    assert f"http://***@{host}/template".encode() in prefect_server.stored_bytes()
    for secret in (PASSWORD, login, WRONG, servers.SECRET, servers.KEY):
        assert secret.encode() not in everything
