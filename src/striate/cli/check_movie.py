"""`striate check` for a movie study."""

from collections.abc import Iterator

from striate.errors import listing
from striate.movies.folds import draw_fold
from striate.movies.loading import load_movie_recording
from striate.movies.window import resized_centre
from striate.pipeline.movie_plan import MoviePlan


def check_movie(plan: MoviePlan) -> Iterator[str]:
    study, recording = plan.study, load_movie_recording(plan.study.dataset)
    notes, rate, counts = recording.notes, recording.bin_rate, recording.clips["main"].counts[0]
    yield "Movie: {} x {} px at {:g} frames a second, reduced to {} x {} px at {:g} bins a second".format(
        *notes["movie_shape"], notes["frame_rate"], *recording.shape, rate
    )
    for name, clip in recording.clips.items():
        yield f"Clip {name}: {clip.counts.shape[1] / rate:,.1f} s, shown {len(clip.counts)} x"
    yield from notes.get("account", ())
    rates = counts.mean(0) * rate
    yield f"Neurons: {len(rates):,}, firing {rates.min():.3g} to {rates.max():.3g} spikes a second"
    if slow := [
        recording.by_neuron.get("neuron", range(len(rates)))[n] for n in (rates <= study.min_rate).nonzero()[0]
    ]:
        yield f"Note: left out of means, for firing at most {study.min_rate:g} spikes a second: {listing(slow)}"
    if notes.get("spikes_outside"):
        yield f"Note: {notes['spikes_outside']:,} spikes fall outside the movies and are not counted."
    resized_centre(study.window.centre or (0, 0), notes["movie_shape"], recording.shape)
    fold = draw_fold(len(counts), rate, study.window.history, study.folds, 0)
    yield f"Folds: {study.folds.count}, each of {len(fold.train):,} training and {len(fold.test):,} test bins"
    yield f"Fits: {len(plan.blocks):,}, each of {len(rates):,} neurons"
    yield f"Disk: about {plan.usual_resources.disk_mb / 1000:.1f} GB"
