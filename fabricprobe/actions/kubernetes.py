"""Kubernetes as a scheduler, through kubectl."""

import json
import math
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from fabricprobe.actions import kubernetes_objects as objects
from fabricprobe.actions.scheduler import NodeState, SchedulerError
from fabricprobe.inventory import kubernetes
from fabricprobe.remote.kubectl import Kubectl, Object, reading_objects

IDLE = NodeState(busy=False, drained=False)
TRIES = 5
RELEASE_S = 30
RUNNING = "--field-selector=status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!="


class Kubernetes:
    def __init__(self, settings: kubernetes.Kubernetes) -> None:
        self.jobs: dict[str, str] = {}
        self._settings, self._kubectl = settings, Kubectl(settings, SchedulerError)
        self._pods_path = f"/api/v1/namespaces/{settings.namespace}/pods"

    @reading_objects(SchedulerError)
    def states(self) -> dict[str, NodeState]:
        pods = self._pods()
        return {
            name: objects.state(node, self._busy(pods[name]))
            for name, node in self._nodes().items()
        }

    def drain(self, node: str, reason: str) -> None:
        """A cordon: no pod is evicted."""
        self._cordon(node, reason or "a fault")

    def resume(self, node: str) -> None:
        self._cordon(node, None)

    @reading_objects(SchedulerError)
    def _cordon(self, name: str, reason: str | None) -> None:
        for tries_left in reversed(range(TRIES)):
            node = self._kubectl.get(f"node/{name}", "--show-managed-fields")
            cordoned = node["spec"].get("unschedulable")
            if cordoned and not objects.state(node, False).ours:
                raise SchedulerError("someone else has cordoned it")
            if not cordoned and not reason:
                return
            # With the version that we judged, the server refuses if the node has changed since.
            version = node["metadata"]["resourceVersion"]
            patch = {
                "metadata": {"resourceVersion": version, "annotations": {objects.REASON: reason}},
                "spec": {"unschedulable": True if reason else None},
            }
            options = ("--type=merge", f"--field-manager={objects.MANAGER}")
            try:
                self._kubectl("patch", f"node/{name}", *options, f"--patch={json.dumps(patch)}")
                return
            except SchedulerError as error:
                if "(Conflict)" not in str(error) or not tries_left:
                    raise

    @contextmanager
    def hold(self, nodes: Sequence[str], seconds: float) -> Iterator[list[str]]:
        token = secrets.token_hex(8)
        wanted = self._hold_pods(nodes, token, math.ceil(seconds))
        if not wanted:
            yield []
            return
        try:
            self._clear_ended({pod["metadata"]["name"] for pod in wanted})
            try:
                self._kubectl("create", "--filename=-", send=_as_list(wanted))
            except SchedulerError as error:
                if "(AlreadyExists)" not in str(error):  # another holder came first
                    raise
            yield self._held(nodes, token)
        finally:
            self._release(token)

    @reading_objects(SchedulerError)
    def _held(self, nodes: Sequence[str], token: str) -> list[str]:
        """Work may have arrived since the first look. From now on none fits."""
        pods, held = self._pods(), []
        for name in dict.fromkeys(nodes):
            others = [pod for pod in pods[name] if objects.holder(pod) != token]
            if len(others) < len(pods[name]) and not self._busy(others):
                held.append(name)
        return held

    @reading_objects(SchedulerError)
    def _hold_pods(self, names: Sequence[str], token: str, seconds: int) -> list[Object]:
        nodes, pods = self._nodes(), self._pods()
        free = {
            name: objects.free(nodes[name], pods[name], self._settings)
            for name in names
            if name in nodes and objects.state(nodes[name], self._busy(pods[name])) == IDLE
        }
        if free and not any(objects.free(node, (), self._settings) for node in nodes.values()):
            raise SchedulerError(
                f"no node offers any of {', '.join(self._settings.resources)}, so none can be held:"
                " name what jobs ask for in the inventory's kubernetes.resources"
            )
        return [
            objects.hold_pod(name, takes, token, seconds, self._settings)
            for name, takes in free.items()
            if takes
        ]

    @reading_objects(SchedulerError)
    def _clear_ended(self, names: set[str]) -> None:
        """A killed holder leaves pods that have ended, and they still have the names."""
        for pod in self._kubectl.get("pods", f"--selector={objects.HOLDER}")["items"]:
            name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
            if objects.ended(pod) and name in names:
                only_that_one = {"kind": "DeleteOptions", "preconditions": {"uid": uid}}
                path = f"--raw={self._pods_path}/{name}"
                try:
                    self._kubectl("delete", path, "--filename=-", send=only_that_one)
                except SchedulerError as error:
                    if "(NotFound)" not in str(error) and "(Conflict)" not in str(error):
                        raise

    def _release(self, token: str) -> None:
        """If this fails, the deadline ends the hold, and the run's result is worth more."""
        ours = f"{objects.HOLDER}={token}"
        with suppress(SchedulerError):
            self._kubectl("delete", f"--raw={self._pods_path}?labelSelector={ours}")
            self._kubectl(
                "wait", "pods", f"--selector={ours}", "--for=delete", f"--timeout={RELEASE_S}s"
            )

    def _busy(self, pods: list[Object]) -> bool:
        return any(objects.is_work(pod, self._settings) for pod in pods)

    def _nodes(self) -> dict[str, Object]:
        nodes = self._kubectl.get("nodes", "--show-managed-fields")["items"]
        return {node["metadata"]["name"]: node for node in nodes}

    def _pods(self) -> dict[str, list[Object]]:
        on_node = defaultdict(list)
        for pod in self._kubectl.get("pods", "--all-namespaces", RUNNING)["items"]:
            on_node[pod["spec"]["nodeName"]].append(pod)
        return on_node


def _as_list(items: list[Object]) -> Object:
    return {"apiVersion": "v1", "kind": "List", "items": items}
