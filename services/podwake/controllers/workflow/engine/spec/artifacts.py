"""Artifacts, the places where they are stored, and repositories."""

from typing import Annotated, Literal

from msgspec import Meta, field

from podwake.controllers.workflow.engine.spec.base import Count, Json, KeyRef, Metadata, SpecStruct


class CreateBucket(SpecStruct):
    object_locking: bool = False


class Encryption(SpecStruct):
    enable_encryption: bool = False
    kms_key_id: str = ""


class Keyed(SpecStruct):
    """A place in an object store. In a repository, `key_format` stands for `key`."""

    bucket: str = ""
    key: str = ""
    key_format: str = ""


class S3(Keyed):
    endpoint: str = ""
    key_prefix: str = ""
    region: str = ""
    insecure: bool = False
    access_key_secret: KeyRef | None = None
    secret_key_secret: KeyRef | None = None
    session_token_secret: KeyRef | None = None
    ca_secret: KeyRef | None = None
    role_arn: str = field(default="", name="roleARN")
    use_sdk_creds: bool = field(default=False, name="useSDKCreds")
    create_bucket_if_not_present: CreateBucket | None = None
    encryption_options: Encryption | None = None


class Oss(Keyed):
    endpoint: str = ""
    access_key_secret: KeyRef | None = None
    secret_key_secret: KeyRef | None = None
    create_bucket_if_not_present: bool = False


class Gcs(Keyed):
    service_account_key_secret: KeyRef | None = None


class Azure(SpecStruct):
    endpoint: str = ""
    bucket: str = field(default="", name="container")
    key: str = field(default="", name="blob")
    key_format: str = field(default="", name="blobNameFormat")
    account_key_secret: KeyRef | None = None
    use_sdk_creds: bool = field(default=False, name="useSDKCreds")


class Login(SpecStruct):
    username_secret: KeyRef | None = None
    password_secret: KeyRef | None = None


class Git(Login, kw_only=True):
    repo: str
    revision: str = ""
    depth: Count = 0
    fetch: list[str] = []
    ssh_private_key_secret: KeyRef | None = None
    insecure_ignore_host_key: bool = False
    insecure_skip_tls: bool = field(default=False, name="insecureSkipTLS")
    disable_submodules: bool = False
    single_branch: bool = False
    branch: str = ""


class Header(SpecStruct):
    name: str
    value: str = ""


class ClientCert(SpecStruct):
    client_cert_secret: KeyRef | None = None
    client_key_secret: KeyRef | None = None


class HttpAuth(SpecStruct):
    basic_auth: Login = field(default_factory=Login)
    client_cert: ClientCert = field(default_factory=ClientCert)
    oauth2: Json = {}
    """Refused unless empty, which is how the argo CLI writes it."""


class HttpLocation(SpecStruct):
    url: str
    headers: list[Header] = []
    auth: HttpAuth = field(default_factory=HttpAuth)


class Artifactory(Login, kw_only=True):
    url: str


class Raw(SpecStruct):
    data: str


Bucket = S3 | Oss | Gcs | Azure
Place = Bucket | Git | HttpLocation | Artifactory | Raw
PLACES = ("s3", "gcs", "azure", "oss", "git", "http", "artifactory", "raw")


class Location(SpecStruct):
    archive_logs: bool | None = None
    s3: S3 | None = None
    gcs: Gcs | None = None
    azure: Azure | None = None
    oss: Oss | None = None
    git: Git | None = None
    http: HttpLocation | None = None
    artifactory: Artifactory | None = None
    raw: Raw | None = None

    @property
    def kinds(self) -> list[str]:
        """The names of the fields that give a place. A valid location has at most one."""
        return [kind for kind in PLACES if getattr(self, kind) is not None]

    @property
    def place(self) -> Place | None:
        return next((getattr(self, kind) for kind in self.kinds), None)


class Tar(SpecStruct):
    compression_level: Annotated[int, Meta(ge=-2, le=9)] | None = None


class Archive(SpecStruct):
    tar: Tar | None = None
    zip: Json | None = None
    none: Json | None = None


class ArtifactGC(SpecStruct):
    strategy: Literal["", "OnWorkflowCompletion", "OnWorkflowDeletion", "Never"] = ""
    pod_metadata: Metadata = field(default_factory=Metadata)
    service_account_name: str = ""


class WorkflowArtifactGC(ArtifactGC):
    force_finalizer_removal: bool = False
    pod_spec_patch: str = ""


class Artifact(Location, kw_only=True):
    name: str
    path: str = ""
    mode: Annotated[int, Meta(ge=0, le=0o7777)] | None = None
    recurse_mode: bool = False
    source: str = field(default="", name="from")
    from_expression: str = ""
    sub_path: str = ""
    global_name: str = ""
    archive: Archive | None = None
    optional: bool = False
    artifact_gc: ArtifactGC | None = field(default=None, name="artifactGC")
    deleted: bool = False


class RepositoryRef(SpecStruct):
    config_map: str = ""
    key: str = ""
