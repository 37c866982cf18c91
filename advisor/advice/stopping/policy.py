"""The recorder's way in to `judge`."""

from ...data.curves import Curve
from .judge import judge
from .options import Options
from .study_forecast import StudyForecast
from .verdict import Advice


class RunAdvisor:
    def __init__(self, metric: str | None = None, **options: object) -> None:
        self.options = Options(**options)  # type: ignore[arg-type]

    def advise(self, curve: Curve, study: StudyForecast | None = None, standing: object = None) -> Advice:
        return judge(curve, study, self.options)
