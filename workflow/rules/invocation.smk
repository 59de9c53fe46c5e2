"""All that the workflow asks of Snakemake beyond its rules. Each detour says why it is needed."""

import io
import logging
import sys
from contextlib import redirect_stderr
from pathlib import Path

from snakemake.cli import parse_args
from snakemake.path_modifier import PathModifier
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from layermark.config.keys import ModuleConfig, as_typed
from layermark.core.errors import BadInput
from layermark.core.values import digest
from layermark.pipeline import console, handover
from layermark.pipeline.messages import print_forecast, print_summary
from layermark.store.records import file_trouble

IS_MODULE = not workflow.modifier.is_main_snakefile()
OWNS_THE_TERMINAL = workflow.is_main_process and not IS_MODULE
IS_DRY_RUN = workflow.output_settings.dryrun
IS_QUIET = OWNS_THE_TERMINAL and handover.is_quiet()

logging.raiseExceptions = False  # on a full disk, each line of Snakemake's log would be a traceback

if IS_QUIET:
    # Without these settings Snakemake answers a question, such as --lint, and runs no job.
    console.hush(logger, is_running=lambda: workflow.execution_settings is not None)
    if not IS_DRY_RUN:
        logger.addHandler(console.Progress())

if handover.config_files() and not IS_MODULE:

    envvars:
        handover.CONFIG_FILES_VARIABLE,


@cache
def command_line():
    """Parsed a second time, since the rules depend on the targets and on the executor.

    Snakemake gives both to the workflow only after it has read the Snakefile, and in a dry run it
    never gives the executor. A plain local run does not come here.
    """
    with redirect_stderr(io.StringIO()):  # it has said which profiles it uses
        return parse_args(sys.argv[1:])[1]


def wants_only_figures():
    return not IS_MODULE and "figures" in sys.argv and list(command_line().targets) == ["figures"]


def is_on_cluster():
    if workflow.remote_exec or workflow.resource_settings.nodes is None:
        return workflow.remote_exec
    executor = ExecutorPluginRegistry().get_plugin(command_line().executor or "local")
    return executor.common_settings.non_local_exec


def config_sources():
    """Layermark reads the config files itself, to report a fault with its line."""
    if IS_MODULE and config:
        return (), ModuleConfig(config)
    files = handover.config_files() or workflow.overwrite_configfiles
    settings = workflow.config_settings
    return files, as_typed(settings.config if files or IS_MODULE else config, settings.config_args)


def results_folder():
    """A module's `prefix` is applied here and only here, since the store is no rule's output."""
    folder = workflow.modifier.path_modifier.replace_prefix("results/")
    workflow.modifier.path_modifier = PathModifier(None, None, workflow)
    return Path(folder)


def run_if(is_due, study):
    """An input that is newer than any output if `is_due`, and else counts for nothing.

    A rule has no other way to say that an output which exists is damaged or stale. A changed
    `params` value is noticed only through .snakemake/, which a copied results folder lacks, and
    deleting the output here would make a dry run change the results.
    """
    clock = Path(f".snakemake/layermark.{digest(study.folder)}.now")
    if not clock.exists() or (is_due and workflow.is_main_process):
        wind_once(clock)
    return clock if is_due else ancient(clock)


@cache
def wind_once(clock):
    """Snakemake overlooks a new time on a small file whose content is the same."""
    with ending_plainly():
        renew_token(clock)


def fail(problem):
    logging.getLogger("layermark").error("error: %s", problem)
    raise WorkflowError(console.EXPLAINED) from None


def plainly(work, *arguments):
    """Does a job's work. Snakemake would show a traceback for a full disk or a bad file."""
    try:
        return work(*arguments)
    except (BadInput, OSError) as error:
        fail(file_trouble(error) if isinstance(error, OSError) else error)


def renewed_tokens(study):
    """The names of the files in `state/` that --forceall or -R would write anew."""
    asked = workflow.dag_settings
    forced = (each for each in workflow.rules if asked.forceall or each.name in asked.forcerun)
    outputs = [Path(file) for each in forced for file in each.output]
    return [file.name for file in outputs if file.parent == study.state]


def last_words(study):
    """A run ends with its summary, and a dry run with its forecast."""

    def speak():
        if not IS_DRY_RUN:
            print_summary(study)
        elif workflow.dryrun:  # it has come as far as the list of jobs
            print_forecast(study, renewed_tokens(study))

    handler = console.LastWords(speak, is_due=IS_DRY_RUN and OWNS_THE_TERMINAL)
    if OWNS_THE_TERMINAL:
        logger.addHandler(handler)
    return handler
