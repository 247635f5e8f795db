"""From a study to its plan."""

from striate.pipeline.image_plan import ImagePlan
from striate.pipeline.movie_plan import MoviePlan
from striate.pipeline.plan import Plan
from striate.study.movie import MovieStudy
from striate.study.schema import Study


def plan_study(study: Study | MovieStudy) -> Plan:
    return MoviePlan(study) if isinstance(study, MovieStudy) else ImagePlan(study)
