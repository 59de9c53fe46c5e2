"""What a Snakefile has no public way to ask Snakemake, or to tell it."""

import atexit
import io
import logging
import sys
from contextlib import chdir, redirect_stderr
from pathlib import Path

from snakemake.cli import parse_args
from snakemake.path_modifier import PathModifier
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from layermark.core.values import digest
from layermark.core.errors import BadInput
from layermark.store.records import file_trouble
from layermark.pipeline.messages import print_forecast
from layermark.config.keys import ModuleConfig

IS_MODULE = not workflow.modifier.is_main_snakefile()

logging.raiseExceptions = False  # on a full disk, each line of Snakemake's log would be a traceback


def command_line():
    with redirect_stderr(io.StringIO()):  # it has said which profiles it uses
        return parse_args(sys.argv[1:])[1]


def wants_only_figures():
    return not IS_MODULE and "figures" in sys.argv and list(command_line().targets) == ["figures"]


def is_on_cluster():
    """`workflow.non_local_exec` is false until the Snakefile has been read, and in a dry run."""
    if workflow.remote_exec or workflow.resource_settings.nodes is None:
        return workflow.remote_exec
    executor = ExecutorPluginRegistry().get_plugin(command_line().executor or "local")
    return executor.common_settings.non_local_exec


def config_sources():
    """Layermark reads the config files itself, to report a fault with its line."""
    if IS_MODULE and config:
        return (), ModuleConfig(config)
    files = workflow.overwrite_configfiles
    return files, workflow.config_settings.config if files or IS_MODULE else config


def results_folder():
    """A module's `prefix` is applied here and only here, since the store is no rule's output."""
    folder = workflow.modifier.path_modifier.replace_prefix("results/")
    workflow.modifier.path_modifier = PathModifier(None, None, workflow)
    return Path(folder)


def run_if(is_due, study):
    """An input that is newer than any output if `is_due`, and else counts for nothing."""
    clock = Path(f".snakemake/layermark.{digest(study.folder)}.now")
    if not clock.exists() or (is_due and workflow.is_main_process):
        wind_once(clock)
    return clock if is_due else ancient(clock)


@cache
def wind_once(clock):
    """Snakemake overlooks a new time on a small file whose content is the same."""
    with ending_plainly():
        renew_token(clock)


def plainly(work, *arguments):
    """Does a job's work. Snakemake would show a traceback for a full disk or a bad file."""
    try:
        return work(*arguments)
    except (BadInput, OSError) as error:
        problem = file_trouble(error) if isinstance(error, OSError) else error
        raise WorkflowError(str(problem)) from None


def forecast_after_a_dry_run(study):
    """No handler runs then, and what is printed earlier is lost above the list of jobs."""

    def tell(folder):
        if workflow.dryrun:
            asked = workflow.dag_settings
            forced = (r for r in workflow.rules if asked.forceall or r.name in asked.forcerun)
            outputs = [Path(file) for each in forced for file in each.output]
            with chdir(folder):
                print_forecast(study, [file.name for file in outputs if file.parent == study.state])

    atexit.register(tell, Path.cwd())
