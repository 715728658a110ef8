"""`memoize`."""

from podwake.controllers.workflow.engine.spec.base import SpecStruct


class CacheConfigMap(SpecStruct):
    name: str
    key: str = ""
    """Argo's older schemas require it, and nothing reads it."""


class Cache(SpecStruct):
    config_map: CacheConfigMap


class Memoize(SpecStruct):
    key: str
    cache: Cache
    max_age: str = ""
