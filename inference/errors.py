"""How doubt about a result, and a refusal to sample, are signalled."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """`kind` is a stable name for programs; `problem` and `advice` are for people."""

    kind: str
    problem: str
    advice: str

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}"


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior. The message says what to do."""


class SamplingError(ValueError):
    """This sampler cannot serve this model. The message names the cause."""
