"""The GPU kind."""

from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from gputracker.ledger.sizes import CARD_MEMORY_PATTERN
from gputracker.resources.base import Conditions, Number, Part, Time

Size = Annotated[str, Field(pattern=CARD_MEMORY_PATTERN)]
Percent = Annotated[int | float, WithJsonSchema({"type": "number", "minimum": 0, "maximum": 100})]
Degrees = Annotated[int | float, WithJsonSchema({"type": "number"})]


class CardMemory(Part):
    total: Size | None = None
    """The card's memory. 16GB, 16 gb and 16Gi all mean 16 GiB."""
    available: Size | None = None
    """The memory that is not in use, from the newest reading."""


class PowerLimit(Part):
    max: Number | None = None
    """The most that the card may draw, in watts."""
    current: Number | None = None
    """The power that the card draws now, in watts."""


class Temperature(Part):
    current: Degrees | None = None
    """The card's temperature, in degrees Celsius."""
    max: Degrees | None = None
    """The temperature at which the card throttles, in degrees Celsius."""


class Utilization(Part):
    gpu: Percent | None = None
    """Percent of the time that the card computed."""
    memory: Percent | None = None
    """Percent of the card's memory that is in use."""


class GPUSpec(Part):
    model: str | None = None
    """The card's model."""
    memory: CardMemory | None = None
    """The card's memory."""
    compute_capability: str | None = None
    """The CUDA compute capability."""
    architecture: str | None = None
    """The chip's architecture."""
    power_limit: PowerLimit | None = None
    """The card's power draw and limit."""
    temperature: Temperature | None = None
    """The card's temperature and limit."""
    utilization: Utilization | None = None
    """How busy the card and its memory are."""
    status: Literal["available", "in-use", "unavailable"] | None = None
    """available: the card is free. in-use: some or all of it is allocated. unavailable: it is unhealthy, its node
    is not Ready, or it is unallocated on a node that is cordoned, out of service or not counted."""
    node_name: str | None = None
    """The node that the card is in."""
    driver_version: str | None = None
    """The version of the card's driver."""
    cuda_version: str | None = None
    """The newest CUDA that the driver supports."""


class Holder(Part):
    namespace: str | None = None
    """The pod's namespace."""
    pod_name: str | None = None
    """The pod's name."""
    workload: str | None = None
    """The pod's job: its top owner, such as Deployment/chat."""
    share: Number | None = None
    """The fraction of this card that is allocated to the pod."""
    attribution: Literal["Exact", "Inferred"] | None = None
    """Exact if the sharing scheme or the kubelet names the card, or the pod needs every card; otherwise Inferred."""


class GPUStatus(Part):
    phase: str | None = None
    """Running; Pending if the object matches no card; Failed if the card is unhealthy; Unknown if its node is not
    Ready."""
    index: int | None = None
    """The index of the card on its node, from 0."""
    uuid: str | None = None
    """The card's UUID."""
    allocated: Number | None = None
    """The fraction of the card that is allocated to pods."""
    holders: list[Holder] | None = None
    """The pods that hold the card. A GPU outside the operator's namespace lists only its own namespace's pods."""
    conditions: Conditions | None = None
    """Ready, and Overheated if there are temperature readings."""
    last_updated: Time | None = None
    """When this status last changed."""


class GPU(Part):
    """One physical card. The operator makes one for each managed card; users may register more."""

    spec: GPUSpec | None = None
    """The card's description and readings. The operator writes this only on the objects that it made."""
    status: GPUStatus | None = None
    """Whether the card is healthy, and which pods hold it."""
