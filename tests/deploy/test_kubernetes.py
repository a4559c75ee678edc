"""The manifests are valid, and their containers' commands, variables and probes work as local processes."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml

from scripts.stack import HOST, find_free_port
from tests.servers import require_program
from thawrec.producers import Producer

ROOT = Path(__file__).parents[2]
SECRET = {"token": "secret-token"}


def render_manifests(name):
    command = [require_program("kustomize"), "build", ROOT / "deploy/kubernetes" / name]
    return list(yaml.safe_load_all(subprocess.run(command, capture_output=True, check=True).stdout))


def get_workloads(resources):
    return [resource for resource in resources if resource["kind"] in ("StatefulSet", "Deployment")]


class LocalPod:
    """Runs a workload's container as a local process, on loopback and a free port."""

    def __init__(self, resources, workload_name, directory, overrides):
        (workload,) = (
            resource for resource in get_workloads(resources) if resource["metadata"]["name"] == workload_name
        )
        (self.container,) = workload["spec"]["template"]["spec"]["containers"]
        (self.port_spec,), self.port = self.container["ports"], find_free_port()
        config_maps = {resource["metadata"]["name"]: resource.get("data") for resource in resources}
        variables = dict(config_maps[self.container["envFrom"][0]["configMapRef"]["name"]])
        for variable in self.container["env"]:
            if "value" in variable:
                variables[variable["name"]] = variable["value"]
            elif (reference := variable["valueFrom"]["secretKeyRef"])["key"] in SECRET or not reference.get("optional"):
                variables[variable["name"]] = SECRET[reference["key"]]
        local_values = {"0.0.0.0": HOST, str(self.port_spec["containerPort"]): str(self.port)}
        local_values |= {mount["mountPath"]: str(directory) for mount in self.container.get("volumeMounts", [])}
        variables = {name: local_values.get(value, value) for name, value in variables.items()}
        command = [Path(sys.executable).with_name("thawrec"), *self.container["args"]]
        self.process = subprocess.Popen(command, env=os.environ | variables | overrides)

    def get(self, path, **options):
        return httpx.get(f"http://{HOST}:{self.port}{path}", timeout=60, **options)

    def are_probes_passing(self):
        assert self.process.poll() is None
        probes = [self.container[name]["httpGet"] for name in ("livenessProbe", "readinessProbe")]
        assert {probe["port"] for probe in probes} == {self.port_spec["name"]}
        with suppress(httpx.TransportError):
            return all(self.get(probe["path"]).status_code == 200 for probe in probes)
        return False

    def close(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module", params=[path.name for path in sorted((ROOT / "deploy/kubernetes").iterdir())])
def resources(request):
    return render_manifests(request.param)


def test_resources_match_the_kubernetes_schemas(resources):
    assert {"StatefulSet", "PodDisruptionBudget"} <= {resource["kind"] for resource in resources}
    for resource in resources:
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)


def test_each_workload_has_one_disruption_budget_and_resource_requests(resources):
    selectors = [resource["spec"]["selector"] for resource in resources if resource["kind"] == "PodDisruptionBudget"]
    for workload in get_workloads(resources):
        template = workload["spec"]["template"]
        assert (
            sum(selector["matchLabels"].items() <= template["metadata"]["labels"].items() for selector in selectors)
            == 1
        )
        for container in template["spec"]["containers"]:
            assert container["resources"]["requests"].keys() == {"cpu", "memory"}


def test_containers_serve_a_list(resources, kafka, redis_url, namespace, tmp_path, wait_until):
    overrides = {"THAWREC_KAFKA": kafka, "THAWREC_REDIS": redis_url, "THAWREC_NAMESPACE": namespace}
    with Producer(kafka, namespace=namespace) as producer:
        producer.rate("zoe", "algebra", 5)
        producer.rate("fred", "sonnets", 5)
    with ExitStack() as stack:
        pods = {}
        for name in (workload["metadata"]["name"] for workload in get_workloads(resources)):
            pods[name] = LocalPod(resources, name, tmp_path / name, overrides)
            stack.callback(pods[name].close)
        wait_until(
            lambda: all(pod.are_probes_passing() for pod in pods.values()), "the probes", timeout=600, interval=0.5
        )

        server, path = pods.pop("thawrec-serve"), "/users/zoe/recommendations"
        assert server.get(path).status_code == 401
        headers = {"Authorization": f"Bearer {SECRET['token']}"}
        wait_until(lambda: server.get(path, headers=headers).json().get("items") == ["sonnets"], "zoe's list")
        for name, consumer in pods.items():
            consumer.process.send_signal(signal.SIGTERM)
            assert consumer.process.wait(timeout=120) == 0
            assert (tmp_path / name / "checkpoint.npz").exists()
