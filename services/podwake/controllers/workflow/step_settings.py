"""The settings that shape steps' pods, as the engine takes them."""

from podwake.controllers.workflow.engine.cluster_state import StepSettings
from podwake.settings import Settings


def step_settings(settings: Settings) -> StepSettings:
    images = {
        "rclone": settings.workflow_rclone_image,
        "git": settings.workflow_git_image,
        "curl": settings.workflow_curl_image,
        "kubectl": settings.workflow_kubectl_image,
        "crane": settings.workflow_crane_image,
        "jq": settings.workflow_jq_image,
    }
    registries = settings.workflow_registries.replace(",", " ").split()
    return StepSettings(images, registries, settings.workflow_argo_namespace)
