"""The benchmark's arithmetic, and its table."""

from dataclasses import dataclass
from typing import Any

from training_speed.processes import Failure
from training_speed.tables import duration, shown, table

# Of the time to compute.
SENDING_SHARE = 0.5
# Of the bytes that enter a call, the share that each of two ranks sends.
SENT_SHARES = {
    "all_reduce": 1,
    "all_gather": 1,
    "reduce_scatter": 0.5,
    "all_to_all": 0.5,
    "permute": 1,
    "send": 1,
    "recv": 0,
}


def bytes_sent_in(collectives: list[Any]) -> float:
    """By one rank in a step, from the list that `meshc check` gives."""
    return float(sum(SENT_SHARES[c["kind"]] * c["bytes"] * c["count"] for c in collectives))


def rate_for(sent_bytes: float, unthrottled: list[float]) -> float:
    """The bytes a second that one rank may send."""
    if sent_bytes == 0:
        raise Failure("the ranks send nothing")
    return sent_bytes / (SENDING_SHARE * min(unthrottled))


def on_network(hardware: str, rate: float) -> str:
    """A hardware file, changed so that each device is a node that sends at `rate`."""
    changes = {"node_devices": 1, "network_bandwidth": rate}
    kept = [line for line in hardware.splitlines() if line.partition("=")[0].strip() not in changes]
    return "\n".join([*kept, *(f"{key} = {value}" for key, value in changes.items()), ""])


@dataclass(frozen=True)
class Result:
    title: str
    sent_bytes: float
    rate: float
    unthrottled: list[float]
    throttled: list[float]
    estimate: float | None

    def sending(self) -> float:
        return self.sent_bytes / self.rate

    def hidden(self) -> float:
        """Noise, or messages that cost more than their bytes, can take it outside 0 to 1."""
        return 1 - (min(self.throttled) - min(self.unthrottled)) / self.sending()

    def error(self) -> float | None:
        return None if self.estimate is None else self.estimate / min(self.throttled) - 1

    def row(self) -> list[str]:
        return [
            self.title,
            f"{self.sent_bytes / 1e6:.1f}",
            duration(self.sending()),
            duration(min(self.unthrottled)),
            duration(min(self.throttled)),
            f"{self.hidden():.0%}",
            "-" if self.estimate is None else duration(self.estimate),
            shown(self.error(), "+.0%"),
        ]


def report(settings: str, results: list[Result]) -> str:
    header = ["", "MB sent", "Sending", "Unthrottled", "Throttled", "Hidden", "Estimate", "Error"]
    caption = f"Fastest steps of GPT-2 with {settings}, on two ranks:"
    return table(caption, header, [result.row() for result in results])
