"""What a learned optimizer tells a user who treats it like Adam."""

import warnings

from stepsmith.frameworks.exported import ExportedPhi

_LARGEST_HABITUAL_RATE = 0.01


class RateWatch:
    """Says once that a rate which would suit Adam is a multiplier here."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._has_warned = False

    def see(self, rate: float) -> None:
        if not self._has_warned and 0 < rate <= _LARGEST_HABITUAL_RATE:
            self._has_warned = True
            warn(
                f"{self._name} is a multiplier of the steps that φ chooses, not a learning rate: "
                f"at {rate:.3g} they are {1 / rate:,.0f} times smaller. Leave it at 1"
            )


def warn_of_a_schedule(name: str, phi: ExportedPhi) -> None:
    effect = (
        "it multiplies φ's own warm-up and decay, so two schedules are stacked"
        if phi.plans_its_run(is_scheduled=True)
        else "φ ignores total_steps and leaves the final decay to it. φ still chooses the momentum"
    )
    warn(
        f"a schedule drives {name}: {effect}. φ needs no schedule; to have only its own, give "
        'total_steps and use none (lr_scheduler_type="constant" in the Hugging Face Trainer)'
    )


def warn(message: str) -> None:
    warnings.warn(f"stepsmith: {message}.", stacklevel=3)
