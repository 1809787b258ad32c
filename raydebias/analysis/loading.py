"""Makes the table of results from a folder: a study's runs, imported predictions, or several models' studies."""

import functools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from raydebias.analysis.controls import control_of, twins_and_control
from raydebias.analysis.naming import Names, method_key, short_names_of
from raydebias.analysis.overlap import overlaps
from raydebias.analysis.resemblance import is_imitated_hans
from raydebias.analysis.results import Configuration, ResultRow, Results, require_same_set
from raydebias.analysis.scores import Scorer
from raydebias.analysis.selection import SearchOutcome, search_of, with_extra_tries
from raydebias.analysis.set_names import names_from_files, usual_names
from raydebias.analysis.study_facts import StudyFacts
from raydebias.analysis.tuning import efforts, tunings
from raydebias.analysis.twins import configs_at_chance, twin_of
from raydebias.data.catalogue import is_hans
from raydebias.data.objective import Objective
from raydebias.data.shortcuts.editing import EDITED, REMOVED
from raydebias.data.spec import declared, parts_of
from raydebias.record import display_names, imported, upgrade
from raydebias.record.folder import Record
from raydebias.record.imported import Imported
from raydebias.record.paths import Paths
from raydebias.record.values import Run, Stage, Status
from raydebias.train.setting import BASELINE, ORIGINAL, Setting, usual_values


def results_of(folder: Path) -> Results:
    """The table of a study's folder, or of one that holds only imports."""
    if Paths(folder).manifest.exists() or not imported.has_any(folder):
        return of_study(Record.open(folder))
    empty = Results({}, {}, {}, (), folder.resolve().name, folder)
    results = _with_imports(empty, imported.load(folder), trained=())
    # The first import is the reference, and the first set goes across, unless it is HANS.
    reference = next(iter(results.configs))
    sets = sorted(results.scorers, key=lambda set_name: is_hans(results.pairs(set_name)))
    axes = tuple(Objective((set_name,)) for set_name in sets)
    return _with_names(replace(results, references={"": reference}, axes=axes), trained=(), short_names={})


def of_study(record: Record) -> Results:
    """A study's table: its fresh seeds on the test sets or, before any confirmation, its search's runs."""
    record.require_whole()
    data = record.spec.data
    search = search_of(record)
    confirmed_reference = search.reference(among=record.by_config(Stage.CONFIRM))
    is_confirmed = bool(confirmed_reference)
    reference = confirmed_reference or search.reference()
    runs_by_config = record.by_config(Stage.CONFIRM if is_confirmed else Stage.SEARCH)
    reference_first = sorted(runs_by_config, key=lambda config: config != reference)
    runs_by_config = {config: runs_by_config[config] for config in reference_first}

    axes = _test_axes(record, runs_by_config) if is_confirmed else data.objectives
    sets = dict.fromkeys(set_name for axis in axes for set_name in axis.sets)
    single_sets = [_by_own_metric(record, axis) for axis in axes[1:] if axis.only_set and is_confirmed]
    results = Results(
        scorers=_scorers(record, sets),
        configs=_compared_configurations(record, runs_by_config, reference, search.tuned_baseline(runs_by_config)),
        references={"": reference} if reference else {},
        axes=axes,
        title=record.spec.name,
        folder=record.folder,
        search=search,
        confirmed=is_confirmed,
        targeted=tuple(measure for measure in single_sets if _is_targeted(record, measure.sets[0])),
        untouched=tuple(measure for measure in single_sets if not _is_targeted(record, measure.sets[0])),
        start_saw_training_set=_data_set(record, data.train) in record.manifest.model.trained_on,
        edited=next((set_name for set_name in axes[1].sets if data.edit_of(set_name) == EDITED), None),
        one_at_a_time=_of_ablations(record),
        usual=usual_values(record.spec.train, record.spec.model),
        bias_logits=record.bias_logits,
        overlaps=overlaps(record) if is_confirmed else {},
        study=_facts(record, search, axes),
    )

    # An import is left out if it is on a selection set, or on a sample that has given way to its whole set.
    imports = [entry for entry in record.imported if entry.set_name in sets or entry.set_name not in record.sets]
    trained = {run.config for run in record.where()}
    return _with_names(_with_imports(results, imports, trained), trained, short_names_of(record, runs_by_config))


def of_models(folder: Path, tables: Mapping[str, Results]) -> Results:
    """Several models' tables as one, in which each model keeps its own reference."""
    scorers: dict[str, Scorer] = {}
    configs: dict[str, Configuration] = {}
    references: dict[str, str] = {}
    first = next(iter(tables.values()), None)
    for model, results in tables.items():
        main_sets = {set_name for axis in results.axes[:2] for set_name in axis.sets}
        for set_name in main_sets & set(scorers):
            require_same_set(set_name, first or results, results)
        scorers = results.scorers | scorers
        for key, config in results.configs.items():
            configs[key_in(model, key)] = replace(config, model=model, control=None, twin=None)
        references[model] = key_in(model, str(results.reference))
    return Results(scorers, configs, references, first.axes[:2] if first else (), folder.resolve().name, folder)


def key_in(model: str, config: str) -> str:
    """The key of one model's configuration, in the table that joins several models."""
    return f"{model}: {config}"


def _scorers(record: Record, sets: Iterable[str]) -> dict[str, Scorer]:
    return {name: Scorer(record.sets[name], record.manifest.labels, record.spec.data.collapse) for name in sets}


def _configurations(record: Record, runs_by_config: dict[str, list[Run]]) -> dict[str, Configuration]:
    at_chance = configs_at_chance(record, runs_by_config)
    configs = {}
    for name, runs in runs_by_config.items():
        rows = [
            ResultRow(run.metrics, functools.partial(record.logits, run), run.seed, run_id=run.run_id)
            for run in sorted(runs, key=lambda run: run.seed)
        ]
        setting = runs[0].setting
        configs[name] = Configuration(
            name, rows, setting.arm, setting.values(), fixed=setting.untouched, bias_at_chance=name in at_chance
        )
    return configs


def _config_with(runs_by_config: Mapping[str, list[Run]], setting: Setting | None) -> str | None:
    """The name of the configuration that has this setting, if it has been run."""
    return next((config for config, runs in runs_by_config.items() if runs[0].setting == setting), None)


def _compared_configurations(
    record: Record, runs_by_config: dict[str, list[Run]], reference: str | None, baseline: str | None
) -> dict[str, Configuration]:
    """The configurations, each with the names of its twin and its control where those have been run."""

    def control_for(run: Run, twin: str | None) -> str | None:
        if twin and not run.setting.added:
            return None if twin == reference else twin
        step_matched = control_of(record, run, runs_by_config[baseline][0]) if baseline else None
        if step_matched:
            return _config_with(runs_by_config, step_matched)
        is_repair = reference == ORIGINAL and run.arm not in (ORIGINAL, BASELINE)
        return baseline if is_repair else None

    configs = {}
    for name, config in _configurations(record, runs_by_config).items():
        run = runs_by_config[name][0]
        twin = _config_with(runs_by_config, twin_of(record, run))
        configs[name] = replace(config, twin=twin, control=control_for(run, twin))
    return configs


def _of_ablations(record: Record) -> Results | None:
    """The table of the runs of search.ablate, on the selection sets."""
    runs_by_config = record.by_config(Stage.ABLATE)
    if not runs_by_config:
        return None
    return Results(
        scorers=_scorers(record, record.spec.data.selection),
        configs=_configurations(record, runs_by_config),
        references={},
        axes=record.spec.data.objectives,
        usual=usual_values(record.spec.train, record.spec.model),
    )


def _facts(record: Record, search: SearchOutcome, axes: tuple[Objective, ...]) -> StudyFacts:
    out_of_domain = (set_name for axis in axes[1:] for set_name in axis.sets)
    return StudyFacts(
        manifest=record.manifest,
        runs=tuple(record.where()),
        set_names=tuple(record.sets),
        finished_search_runs=sum(run.status != Status.UNFINISHED for run in record.searched()),
        efforts=efforts(record),
        tunings=tunings(record, search),
        reasons=_reasons_to_confirm(record, search),
        favoured_methods=with_extra_tries(record),
        imitated_hans=next((set_name for set_name in out_of_domain if is_imitated_hans(record, set_name)), None),
    )


def _reasons_to_confirm(record: Record, search: SearchOutcome) -> dict[str, list[str]]:
    """Why each configuration is confirmed. A twin or control that has not run yet has a description for its name."""
    reasons = search.to_confirm()
    if not record.spec.confirm.controls:
        return reasons
    runs_by_config = record.by_config(Stage.SEARCH) | record.by_config(Stage.CONFIRM)
    for yardstick in twins_and_control(record):
        config = _config_with(runs_by_config, yardstick.setting) or f"The study's {yardstick.reason}"
        if yardstick.reason not in reasons.setdefault(config, []):
            reasons[config].append(yardstick.reason)
    return reasons


def _test_axes(record: Record, runs_by_config: dict[str, list[Run]]) -> tuple[Objective, ...]:
    """The two test objectives, the sets of the second if it is a mean, and then the sets of data.also.

    A sample gives way to its whole set, and a further set is reported, only once every run has scored that.
    """
    data = record.spec.data

    def is_scored(set_name: str) -> bool:
        return all(run.has_score(set_name) for runs in runs_by_config.values() for run in runs)

    reported = {name: data.whole(name) if is_scored(data.whole(name)) else name for name in data.tests}
    x, y = (replace(axis, sets=tuple(reported[name] for name in axis.sets)) for axis in data.test_objectives)
    parts_of_mean = [] if y.only_set else y.parts
    also = dict.fromkeys(reported[name] for name in data.also)
    further = [Objective((name,)) for name in also if name not in (*x.sets, *y.sets) and is_scored(name)]
    return x, y, *parts_of_mean, *further


def _by_own_metric(record: Record, axis: Objective) -> Objective:
    """An axis of one set, by that set's declared metric unless the study asks for another than accuracy."""
    if not axis.is_plain:
        return axis
    return Objective(axis.sets, (declared(axis.sets[0], record.spec.data.sets).metric,))


def _data_set(record: Record, set_name: str) -> str:
    """The data set of which a set is a split, a cut or a sample."""
    users_sets = record.spec.data.sets
    stored_set = parts_of(set_name, users_sets)[0]
    if stored_set in users_sets:
        return stored_set
    return (declared(stored_set, users_sets).file or stored_set).partition("/")[0]


def _is_targeted(record: Record, set_name: str) -> bool:
    """Whether the checkpoint or the study trained or selected on any of the set's data set, or pairs imitate it."""
    if set_name.partition("/")[0] in record.manifest.imitated or is_imitated_hans(record, set_name):
        return True
    data = record.spec.data
    used_sets = [data.train, *record.manifest.mixed_sets, *data.selection]
    # A single test set is what the selection sets stand in for. A mean may have sets that nothing stands in for.
    single_test_set = data.test_objectives[1].only_set
    if single_test_set:
        used_sets.append(single_test_set)
    used_data_sets = {*(_data_set(record, used) for used in used_sets), *record.manifest.model.trained_on}
    return _data_set(record, set_name) in used_data_sets


def _imported_row(by_set: Mapping[str, Imported], scorers: Mapping[str, Scorer], file_number: int) -> ResultRow:
    """One imported model's row. Its file's own predictions count, and its probabilities give only the AUC."""
    answers = {set_name: entry.answers[file_number] for set_name, entry in by_set.items()}
    ranking = {set_name: entry.logits[file_number] for set_name, entry in by_set.items() if entry.logits is not None}
    metrics: dict[str, float] = {}
    for set_name in by_set:
        scorer = scorers[set_name]
        scores = scorer.of_predictions(scorer.predictions(answers[set_name]))
        if set_name in ranking:
            scores |= scorer.of_ranking(ranking[set_name])
        metrics |= {f"{set_name}/{metric}": value for metric, value in scores.items()}
    return ResultRow(metrics, answers.__getitem__, ranking=ranking.__getitem__)


def _with_imports(results: Results, imports: Iterable[Imported], trained: Collection[str]) -> Results:
    """Adds the imports to the table. Each has its name as its key, until the study trains a configuration so named."""
    scorers = dict(results.scorers)
    configs = dict(results.configs)
    by_name: dict[str, dict[str, Imported]] = {}
    for entry in imports:
        by_name.setdefault(entry.name, {})[entry.set_name] = entry
        if entry.set_name not in scorers:
            scorers[entry.set_name] = Scorer(entry.scored, entry.labels)
    for name, by_set in by_name.items():
        key = name
        while key in trained or key in configs or (key != name and key in by_name):
            key = display_names.of_import(key)
        file_count = len(next(iter(by_set.values())).files)
        rows = [_imported_row(by_set, scorers, file_number) for file_number in range(file_count)]
        configs[key] = Configuration(name, rows, imported=True, fixed=len(rows) == 1)
    return replace(results, scorers=scorers, configs=configs)


def _claim_names(wanted: Mapping[str, str | None], taken: set[str]) -> dict[str, str]:
    """Gives each key its wanted display name, and adds that to `taken`. A name that is taken gets the key after it."""
    claimed = {}
    for key, shown in wanted.items():
        while shown in taken:
            shown = f"{shown} ({key})"
        if shown:
            claimed[key] = shown
            taken.add(shown)
    return claimed


def _with_names(results: Results, trained: Collection[str], short_names: Mapping[str, str]) -> Results:
    """Adds the names that a reader sees: the user's display names, or else short and usual ones. No two are alike."""
    title_and_measures = [results.title, *results.measures]
    imports = {key: config.name for key, config in results.configs.items() if config.imported}
    stored = upgrade.display_names(
        display_names.load(results.folder), set(imports.values()) - {*trained, *title_and_measures}
    )
    taken = {*trained, *results.configs, *title_and_measures, *map(results.label, results.configs)}

    wanted = {config: stored.get(config) for config in sorted(trained)}
    wanted |= {key: stored.get(display_names.of_import(name)) for key, name in imports.items()}
    config_names = _claim_names(wanted, taken)
    other_names = _claim_names({name: stored.get(name) for name in title_and_measures}, taken)
    method_names = {key: shown for key, shown in stored.items() if key.startswith(method_key(""))}

    chosen_by_user = {*config_names.values(), *other_names.values(), *imports.values()}
    distinct_short_names = {
        key: f"{short} ({key})" if short in chosen_by_user and short != key else short
        for key, short in short_names.items()
    }
    set_names = {name: shown for name, shown in _usual_set_names(results).items() if shown not in taken}
    shown_names = Names(
        distinct_short_names | config_names, other_names, config_names | method_names, results.has_original, set_names
    )
    return replace(results, names=shown_names)


def _usual_set_names(results: Results) -> dict[str, str]:
    reported = usual_names(list(results.scorers))
    if results.study:
        reported |= names_from_files(results.scorers, results.study.spec.data)
    if results.study and results.edited:
        reported[results.edited] = "the edited set"
        in_domain = results.axes[0].only_set
        if in_domain and results.study.spec.data.edit_of(in_domain) == REMOVED:
            reported[in_domain] = "the set without the words"
    selection = usual_names(results.study.spec.data.selection) if results.study else {}
    return {set_name: f"{usual} selection rows" for set_name, usual in selection.items()} | reported
