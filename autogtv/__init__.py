"""Self-configuring tumour contouring for radiotherapy.

Names are imported on first use, so that ``import autogtv`` does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autogtv.errors import AutogtvError as AutogtvError
    from autogtv.errors import FailedCasesError as FailedCasesError
    from autogtv.errors import InputError as InputError
    from autogtv.geometry import Grid as Grid
    from autogtv.geometry import Volume as Volume
    from autogtv.workflows.cluster import submit_prediction as submit_prediction
    from autogtv.workflows.cluster import submit_training as submit_training
    from autogtv.workflows.converting import write_rtstruct as write_rtstruct
    from autogtv.workflows.demo import run_demo as run_demo
    from autogtv.workflows.evaluating import evaluate as evaluate
    from autogtv.workflows.exporting import export_model as export_model
    from autogtv.workflows.importing import import_dicom as import_dicom
    from autogtv.workflows.models import find_model as find_model
    from autogtv.workflows.planning import plan_dataset as plan_dataset
    from autogtv.workflows.prediction import predict as predict
    from autogtv.workflows.predictor import Predictor as Predictor
    from autogtv.workflows.projects import show_plan as show_plan
    from autogtv.workflows.reporting import write_report as write_report
    from autogtv.workflows.running import run as run
    from autogtv.workflows.selecting import select as select
    from autogtv.workflows.serving import serve as serve
    from autogtv.workflows.status import status as status
    from autogtv.workflows.training import train as train

__version__ = "0.1.1"

_HOMES = {
    "AutogtvError": "errors",
    "FailedCasesError": "errors",
    "InputError": "errors",
    "Grid": "geometry",
    "Volume": "geometry",
    "run_demo": "workflows.demo",
    "plan_dataset": "workflows.planning",
    "import_dicom": "workflows.importing",
    "write_rtstruct": "workflows.converting",
    "find_model": "workflows.models",
    "predict": "workflows.prediction",
    "Predictor": "workflows.predictor",
    "show_plan": "workflows.projects",
    "evaluate": "workflows.evaluating",
    "select": "workflows.selecting",
    "write_report": "workflows.reporting",
    "run": "workflows.running",
    "status": "workflows.status",
    "train": "workflows.training",
    "serve": "workflows.serving",
    "export_model": "workflows.exporting",
    "submit_prediction": "workflows.cluster",
    "submit_training": "workflows.cluster",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'autogtv' has no attribute {name!r}")
    return getattr(import_module(f"autogtv.{_HOMES[name]}"), name)
