"""Makes the table of results from a folder: a study's runs, imported predictions, or several models' studies."""

import functools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from raydebias.analysis.bias_at_chance import configs_at_chance
from raydebias.analysis.controls import companions, control_of
from raydebias.analysis.effort import efforts, tunings
from raydebias.analysis.naming import Names, method_key, short_names_of
from raydebias.analysis.overlap import overlaps
from raydebias.analysis.resemblance import is_imitated_hans
from raydebias.analysis.results import Configuration, ResultRow, Results, require_same_set
from raydebias.analysis.scores import Scorer
from raydebias.analysis.selection import SearchOutcome, search_of, with_extra_tries
from raydebias.analysis.set_names import usual_names
from raydebias.analysis.study_facts import StudyFacts
from raydebias.analysis.twins import twin_of
from raydebias.data.catalogue import is_hans
from raydebias.data.objective import Objective
from raydebias.data.shortcuts.editing import EDITED
from raydebias.data.spec import declared, parts_of
from raydebias.record import display_names, imported, upgrade
from raydebias.record.folder import Record
from raydebias.record.imported import Imported
from raydebias.record.paths import Paths
from raydebias.record.values import Run, Stage, Status
from raydebias.train.setting import BASELINE, ORIGINAL, Setting, usual_values


def results_of(folder: Path) -> Results:
    if Paths(folder).manifest.exists() or not imported.has_any(folder):
        return of_study(Record.open(folder))
    results = _with_imports(Results({}, {}, {}, (), folder.resolve().name, folder), imported.load(folder), ())
    # The first import is the reference, and the first set goes across, unless it is HANS.
    sets = sorted(results.scorers, key=lambda name: is_hans(results.pairs(name)))
    axes = tuple(Objective((name,)) for name in sets)
    return _with_names(replace(results, references={"": next(iter(results.configs))}, axes=axes), (), {})


def of_study(record: Record) -> Results:
    """On the test sets or, before any confirmation, on the selection sets."""
    record.require_whole()
    data, search = record.spec.data, search_of(record)
    confirmed = search.reference(among=record.by_config(Stage.CONFIRM))
    reference = confirmed or search.reference()
    runs = record.by_config(Stage.CONFIRM if confirmed else Stage.SEARCH)
    baseline = search.tuned_baseline(among=runs)
    runs = {name: runs[name] for name in sorted(runs, key=lambda name: name != reference)}
    axes = _test_axes(record, [run for own in runs.values() for run in own]) if confirmed else data.objectives
    sets = dict.fromkeys(name for axis in axes for name in axis.sets)

    at_chance = configs_at_chance(record, runs)

    def configuration(name: str, own: list[Run]) -> Configuration:
        twin = config_with(runs, twin_of(record, own[0]))
        matched = control_of(record, own[0], runs[baseline][0]) if baseline else None
        is_repair = reference == ORIGINAL and own[0].arm not in (ORIGINAL, BASELINE)
        control = config_with(runs, matched) if matched else baseline if is_repair else None
        if twin and not own[0].setting.added:
            control = None if twin == reference else twin
        return replace(_configuration(record, own), control=control, twin=twin, bias_at_chance=name in at_chance)

    alone = [_by_own_metric(record, axis) for axis in axes[1:] if axis.only_set and confirmed]
    results = Results(
        _scorers(record, sets),
        {name: configuration(name, own) for name, own in runs.items()},
        {"": reference} if reference else {},
        axes,
        record.spec.name,
        record.folder,
        search=search,
        confirmed=bool(confirmed),
        targeted=tuple(measure for measure in alone if _is_targeted(record, measure.sets[0])),
        untouched=tuple(measure for measure in alone if not _is_targeted(record, measure.sets[0])),
        start_saw_training_set=_data_set(record, data.train) in record.manifest.model.trained_on,
        edited=next((name for name in axes[1].sets if data.edit_of(name) == EDITED), None),
        one_at_a_time=_one_at_a_time(record),
        usual=usual_values(record.spec.train, record.spec.model),
        bias_logits=record.bias_logits,
        overlaps=overlaps(record) if confirmed else {},
        study=_facts(record, search, axes),
    )
    # Not on a selection set, or on a sample that has given way to its whole set.
    outside = [one for one in record.imported if one.set_name in sets or one.set_name not in record.sets]
    trained = {run.config for run in record.where()}
    return _with_names(_with_imports(results, outside, trained), trained, short_names_of(record, runs))


def _facts(record: Record, search: SearchOutcome, axes: tuple[Objective, ...]) -> StudyFacts:
    out_of_domain = (name for axis in axes[1:] for name in axis.sets)
    return StudyFacts(
        manifest=record.manifest,
        runs=tuple(record.where()),
        set_names=tuple(record.sets),
        finished_search_runs=sum(run.status != Status.UNFINISHED for run in record.searched()),
        efforts=efforts(record),
        tunings=tunings(record, search),
        reasons=_reasons_to_confirm(record, search),
        favoured_methods=with_extra_tries(record),
        imitated_hans=next((name for name in out_of_domain if is_imitated_hans(record, name)), None),
    )


def _reasons_to_confirm(record: Record, search: SearchOutcome) -> dict[str, list[str]]:
    reasons = search.to_confirm()
    runs = record.by_config(Stage.SEARCH) | record.by_config(Stage.CONFIRM)
    for companion in companions(record, record.spec.confirm.controls):
        config = config_with(runs, companion.setting) or f"The study's {companion.reason}"
        if companion.reason not in reasons.setdefault(config, []):
            reasons[config].append(companion.reason)
    return reasons


def _scorers(record: Record, sets: Iterable[str]) -> dict[str, Scorer]:
    return {name: Scorer(record.sets[name], record.manifest.labels, record.spec.data.collapse) for name in sets}


def _configuration(record: Record, runs: list[Run]) -> Configuration:
    rows = [
        ResultRow(run.metrics, functools.partial(record.logits, run), run.seed, run_id=run.run_id)
        for run in sorted(runs, key=lambda run: run.seed)
    ]
    setting = runs[0].setting
    return Configuration(runs[0].config, rows, setting.arm, setting.values(), fixed=setting.untouched)


def _one_at_a_time(record: Record) -> Results | None:
    if not (runs := record.by_config(Stage.ABLATE)):
        return None
    at_chance, data = configs_at_chance(record, runs), record.spec.data
    configs = {name: replace(_configuration(record, runs[name]), bias_at_chance=name in at_chance) for name in runs}
    return Results(
        _scorers(record, data.selection),
        configs,
        {},
        data.objectives,
        usual=usual_values(record.spec.train, record.spec.model),
    )


def of_models(folder: Path, studies: Mapping[str, Results]) -> Results:
    """Several models' tables as one, in which each model keeps its own reference."""
    scorers, configs, references = dict[str, Scorer](), dict[str, Configuration](), dict[str, str]()
    first = next(iter(studies.values()), None)
    for model, own in studies.items():
        for name in {name for axis in own.axes[:2] for name in axis.sets} & set(scorers):
            require_same_set(name, first or own, own)
        scorers = own.scorers | scorers
        for key, config in own.configs.items():
            configs[key_in(model, key)] = replace(config, model=model, control=None, twin=None)
        references[model] = key_in(model, str(own.reference))
    return Results(scorers, configs, references, first.axes[:2] if first else (), folder.resolve().name, folder)


def key_in(model: str, config: str) -> str:
    return f"{model}: {config}"


def config_with(runs: Mapping[str, list[Run]], setting: Setting | None) -> str | None:
    return next((name for name, own in runs.items() if own[0].setting == setting), None) if setting else None


def _test_axes(record: Record, runs: list[Run]) -> tuple[Objective, ...]:
    """A sample gives way to its whole set, and a further set is reported, once every run has scored that."""
    data = record.spec.data

    def is_scored(name: str) -> bool:
        return all(run.has_score(name) for run in runs)

    reported = {name: data.whole(name) if is_scored(data.whole(name)) else name for name in data.tests}
    x, y = (replace(axis, sets=tuple(reported[name] for name in axis.sets)) for axis in data.test_objectives)
    also = dict.fromkeys(reported[name] for name in data.also)
    others = [Objective((name,)) for name in also if name not in (*x.sets, *y.sets) and is_scored(name)]
    return x, y, *([] if y.only_set else y.parts), *others


def _by_own_metric(record: Record, axis: Objective) -> Objective:
    """The set's declared one, unless the study asks for another than accuracy."""
    return Objective(axis.sets, (declared(axis.sets[0], record.spec.data.sets).metric,)) if axis.is_plain else axis


def _data_set(record: Record, set_name: str) -> str:
    """The data set of which it is a split, a cut or a sample."""
    own_sets = record.spec.data.sets
    stored = parts_of(set_name, own_sets)[0]
    return stored if stored in own_sets else (declared(stored, own_sets).file or stored).partition("/")[0]


def _is_targeted(record: Record, name: str) -> bool:
    """Whether the checkpoint or the study trained or selected on any part of its data set, or pairs imitate it."""
    data, data_set = record.spec.data, functools.partial(_data_set, record)
    # A single test set is what the selection sets stand in for. A mean may have sets that nothing stands in for.
    used = (data.train, *record.manifest.mixed_sets, *data.selection, *filter(None, [data.test_objectives[1].only_set]))
    imitated = name.partition("/")[0] in record.manifest.imitated or is_imitated_hans(record, name)
    return imitated or data_set(name) in (*map(data_set, used), *record.manifest.model.trained_on)


def _imported_row(files: Mapping[str, Imported], scorers: Mapping[str, Scorer], number: int) -> ResultRow:
    """A file's own predictions count, and its probabilities give only the AUC."""
    answers = {name: one.answers[number] for name, one in files.items()}
    ranking = {name: one.logits[number] for name, one in files.items() if one.logits is not None}
    metrics: dict[str, float] = {}
    for name, scorer in ((name, scorers[name]) for name in files):
        own = scorer.of_predictions(scorer.predictions(answers[name]))
        own |= scorer.of_ranking(ranking[name]) if name in ranking else {}
        metrics |= {f"{name}/{key}": value for key, value in own.items()}
    return ResultRow(metrics, answers.__getitem__, ranking=ranking.__getitem__)


def _with_imports(results: Results, found: Iterable[Imported], trained: Collection[str]) -> Results:
    """An import keeps its name as its key, until the study trains a configuration of that name."""
    scorers, configs, by_name = dict(results.scorers), dict(results.configs), dict[str, dict[str, Imported]]()
    for one in found:
        by_name.setdefault(one.name, {})[one.set_name] = one
        if one.set_name not in scorers:
            scorers[one.set_name] = Scorer(one.scored, one.labels)
    for name, files in by_name.items():
        key = name
        while key in trained or key in configs or (key != name and key in by_name):
            key = display_names.of_import(key)
        rows = [_imported_row(files, scorers, number) for number in range(len(next(iter(files.values())).files))]
        configs[key] = Configuration(name, rows, imported=True, fixed=len(rows) == 1)
    return replace(results, scorers=scorers, configs=configs)


def _with_names(results: Results, trained: Collection[str], short: Mapping[str, str]) -> Results:
    """A display name that has since become something's real name gets its own real name after it."""
    stored, others = display_names.load(results.folder), [results.title, *results.measures]
    imported_names = {config.name for config in results.configs.values() if config.imported}
    stored = upgrade.display_names(stored, imported_names - {*trained, *others})
    taken = {*trained, *results.configs, *others, *map(results.label, results.configs)}

    def distinct(wanted: Mapping[str, str | None]) -> dict[str, str]:
        found = {}
        for key, shown in wanted.items():
            while shown in taken:
                shown = f"{shown} ({key})"
            if shown:
                found[key] = shown
                taken.add(shown)
        return found

    configs = {name: stored.get(name) for name in sorted(trained)}
    for key, own in results.configs.items():
        if own.imported:
            configs[key] = stored.get(display_names.of_import(own.name))
    given, of_others = distinct(configs), distinct({name: stored.get(name) for name in others})
    methods = {key: shown for key, shown in stored.items() if key.startswith(method_key(""))}
    imports = {own.name for own in results.configs.values() if own.imported}
    used = {*given.values(), *of_others.values(), *imports}
    short = {key: f"{own} ({key})" if own in used and own != key else own for key, own in short.items()}
    usual = {name: shown for name, shown in _usual_set_names(results).items() if shown not in taken}
    return replace(results, names=Names(short | given, of_others, given | methods, results.has_original, usual))


def _usual_set_names(results: Results) -> dict[str, str]:
    reported = usual_names(list(results.scorers))
    selection = usual_names(results.study.spec.data.selection) if results.study else {}
    return {name: f"{usual} selection rows" for name, usual in selection.items()} | reported
