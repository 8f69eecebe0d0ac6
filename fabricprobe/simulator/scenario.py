"""The scenario file: a cluster, and what is wrong with it."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from fabricprobe.inventory.files import Section
from fabricprobe.inventory.hosts import MAX_HOSTS

Share = Annotated[float, Field(ge=0, le=1)]
Lowered = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)


class Fault(Section):
    part: Annotated[Literal["cable", "optic", "port", "card", "host", "config"], Lowered]
    node: str
    port: str | None = None  # every port of the node if unset
    bandwidth: Share = 1.0
    direction: Literal["both", "send", "receive"] = "both"
    reads_only: bool = False
    down: bool = False
    missing: bool = False
    rate_gbps: PositiveFloat | None = None
    pcie_width: Literal[1, 2, 4, 8, 16] = 16
    errors_per_s: Annotated[float, Field(ge=0)] = 0
    old_errors: Annotated[int, Field(ge=0)] = 0
    other_traffic: Share = 0
    latency_us: Annotated[float, Field(ge=0)] = 0
    mtu: Literal[1024, 2048, 4096] = 4096
    unreachable: bool = False
    lost_after_s: PositiveFloat | None = None
    busy: bool = False
    renamed: bool = False
    lacks: tuple[str, ...] = ()


class Scenario(Section):
    nodes: Annotated[int, Field(ge=1, le=MAX_HOSTS)]
    rails: Annotated[int, Field(ge=1, le=16)] = 8
    fabric: Annotated[Literal["infiniband", "roce"], Lowered] = "infiniband"
    seed: int = 1
    faults: tuple[Fault, ...] = ()
    rate_gbps: Literal[100, 200, 400] = 400
    leaf_size: Annotated[int, Field(ge=1)] = 32
    oversubscription: Annotated[float, Field(ge=1)] = 1
    routing: Literal["static", "ecmp"] = "static"
    cards_per_pcie_switch: Literal[1, 2] = 1
    duplex_share: Annotated[float, Field(gt=0, le=1)] = 1
    outliers: Share = 0.0005  # the chance that a flow is disturbed for no reason of the hardware's
    storage_card: bool = False
    ipoib: bool = True
    root: bool = True

    @property
    def hosts(self) -> list[str]:
        return [f"gpu{number:04}" for number in range(1, self.nodes + 1)]

    @model_validator(mode="after")
    def _faults_are_in_the_cluster(self) -> "Scenario":
        hosts, ports = set(self.hosts), [None, *(f"mlx5_{rail}" for rail in range(self.rails))]
        for fault in self.faults:
            if fault.node not in hosts or fault.port not in ports:
                raise ValueError(
                    f"a fault is at {fault.node} {fault.port or ''}, which is not in the cluster"
                )
            if not fault.model_fields_set - {"part", "node", "port"}:
                raise ValueError(
                    f"the fault at {fault.node} has no effect: give one, such as bandwidth"
                )
        return self
