"""The commands with which a helper reaches each kind of place. scripts/ defines them."""

import posixpath
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from podwake.controllers.workflow.engine import helpers
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.helpers import Command, Helper
from podwake.controllers.workflow.engine.spec import unsupported
from podwake.controllers.workflow.engine.spec.artifacts import (
    S3,
    Artifactory,
    Azure,
    Bucket,
    Gcs,
    Git,
    HttpAuth,
    HttpLocation,
    Oss,
    Place,
    Raw,
)
from podwake.controllers.workflow.engine.spec.base import KeyRef

_OPTION = "RCLONE_CONFIG_STORE_"
_HTTP_SERVER = re.compile(r"(https?://)(?:[^/?#]*@)?([-\w.:\[\]]+)(?:/|\Z)")
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")


def program_for(place: Place) -> str:
    if isinstance(place, Bucket):
        return "rclone"
    return "git" if isinstance(place, Git) else "busybox" if isinstance(place, Raw) else "curl"


def fetch(place: Place, helper: Helper, item: str) -> list[Command]:
    """Commands that leave the artifact, as it is stored, at the path `item`."""
    if isinstance(place, Raw):
        return [helpers.put(item, place.data)]
    if isinstance(place, Git):
        return [*_clone(place, helper, item)]
    if isinstance(place, Bucket):
        return [*_remote(place, helper), ["download", _object(place, whole_bucket=True)]]
    setup, options = _session(place, helper)
    return [*setup, ["download", place.url, *options]]


def store(place: Place, helper: Helper, path: str) -> list[Command]:
    if isinstance(place, Bucket):
        return [*_remote(place, helper), ["upload", path, _object(place)]]
    if isinstance(place, Git | Raw):
        raise Invalid("git and raw artifacts are only for inputs")
    setup, options = _session(place, helper)
    return [*setup, ["upload", path, place.url, *options]]


def delete(place: Bucket, helper: Helper) -> list[Command]:
    return [*_remote(place, helper), ["remove", _object(place)]]


def header(name: str, value: str) -> Command:
    if not _HEADER_NAME.fullmatch(name) or re.search("[\r\n]", value.strip()):
        raise Invalid(f"the header '{name}' has a name that is not valid, or more than one line")
    return ["header", name, value.strip()]


def _object(place: Bucket, whole_bucket: bool = False) -> str:
    key = posixpath.normpath(place.key.lstrip("/") or ".")
    if key.partition("/")[0] == ".." or place.bucket in (".", ".."):
        raise Invalid(f"the key '{place.key}' leads out of its bucket")
    if key == "." and not whole_bucket:
        raise Invalid("an output artifact with a bucket needs a key")
    return place.bucket if key == "." else f"{place.bucket}/{key}"


def _remote(place: Bucket, helper: Helper) -> Iterator[Command]:
    """Sets up rclone's remote. Without a key, rclone uses the identity of the pod."""
    options: dict[str, str | bool | KeyRef | None]
    match place:
        case S3() | Oss():
            options = _s3_options(place)
            if isinstance(place, S3) and place.ca_secret:
                yield ["secret_file", f"{helper.home}/ca", helper.secret(place.ca_secret)]
                yield ["export", f"RCLONE_CA_CERT={helper.home}/ca"]
        case Gcs():
            options = {
                "TYPE": "google cloud storage",
                "SERVICE_ACCOUNT_CREDENTIALS": place.service_account_key_secret,
                "ENV_AUTH": not place.service_account_key_secret,
                "BUCKET_POLICY_ONLY": True,
                "NO_CHECK_BUCKET": True,
            }
        case Azure():
            options = {
                "TYPE": "azureblob",
                "ENDPOINT": place.endpoint,
                "ACCOUNT": _azure_account(place.endpoint),
                "ENV_AUTH": place.use_sdk_creds,
                "NO_CHECK_CONTAINER": True,
            }
    for name, value in options.items():
        if isinstance(value, KeyRef):
            yield ["secret", _OPTION + name, helper.secret(value)]
        elif value:
            yield ["export", f"{_OPTION}{name}={'true' if value is True else value}"]
    if isinstance(place, Azure) and place.account_key_secret:
        url = f"{place.endpoint.rstrip('/')}/{place.bucket}"
        yield ["azure_key", helper.secret(place.account_key_secret), url]


def _s3_options(place: S3 | Oss) -> dict[str, str | bool | KeyRef | None]:
    options: dict[str, str | bool | KeyRef | None] = {
        "TYPE": "s3",
        "ACCESS_KEY_ID": place.access_key_secret,
        "SECRET_ACCESS_KEY": place.secret_key_secret,
        "ENV_AUTH": not place.access_key_secret,
        "NO_CHECK_BUCKET": not place.create_bucket_if_not_present,
    }
    if isinstance(place, Oss):
        return options | {"PROVIDER": "Alibaba", "ENDPOINT": place.endpoint}
    if place.create_bucket_if_not_present and place.create_bucket_if_not_present.object_locking:
        raise unsupported("s3.createBucketIfNotPresent.objectLocking")
    scheme = "" if "://" in place.endpoint else "http://" if place.insecure else "https://"
    if (encryption := place.encryption_options) and encryption.enable_encryption:
        options["SERVER_SIDE_ENCRYPTION"] = "aws:kms" if encryption.kms_key_id else "AES256"
        options["SSE_KMS_KEY_ID"] = encryption.kms_key_id
    return options | {
        "PROVIDER": "AWS" if place.endpoint.endswith(".amazonaws.com") else "Other",
        # With no endpoint, rclone finds the bucket's region by itself.
        "ENDPOINT": place.endpoint != "s3.amazonaws.com" and scheme + place.endpoint,
        "REGION": place.region,
        "SESSION_TOKEN": place.session_token_secret,
        "ROLE_ARN": place.role_arn,
    }


def _azure_account(endpoint: str) -> str:
    """It is the path of an emulator's URL, and the start of the host in any other."""
    try:
        url = urlsplit(endpoint)
    except ValueError:
        raise Invalid(f"azure.endpoint '{endpoint}' is not a URL") from None
    return url.path.strip("/") or url.netloc.partition(".")[0]


def _session(place: HttpLocation | Artifactory, helper: Helper) -> tuple[list[Command], list[str]]:
    """The commands that prepare a request, and its options for curl."""
    if isinstance(place, Artifactory):
        place = HttpLocation(url=place.url, auth=HttpAuth(basic_auth=place))
    auth = place.auth
    setup = [["no_headers"], *(header(one.name, one.value) for one in place.headers)]
    user, password = auth.basic_auth.username_secret, auth.basic_auth.password_secret
    if user and password:
        setup.append(["basic_auth", helper.secret(user), helper.secret(password)])
    options: list[str] = []
    cert = auth.client_cert
    for option, secret in (("cert", cert.client_cert_secret), ("key", cert.client_key_secret)):
        if secret:
            setup.append(["secret_file", f"{helper.home}/{option}", helper.secret(secret)])
            options += f"--{option}", f"{helper.home}/{option}"
    return setup, options


def _clone(git: Git, helper: Helper, item: str) -> Iterator[Command]:
    for variable, secret in (("LOGIN", git.username_secret), ("PASSWORD", git.password_secret)):
        if secret:
            yield ["secret", variable, helper.secret(secret)]
    if server := _HTTP_SERVER.match(git.repo):
        yield ["export", f"ORIGIN={server[1]}{server[2]}"]
    checking = "no" if git.insecure_ignore_host_key else "yes"
    ssh = f"ssh -o BatchMode=yes -o StrictHostKeyChecking={checking}"
    if git.ssh_private_key_secret:
        yield ["secret_file", f"{helper.home}/key", helper.secret(git.ssh_private_key_secret)]
        ssh += f" -i {helper.home}/key"
    yield ["export", f"GIT_SSH_COMMAND={ssh}"]
    if git.insecure_skip_tls:
        yield ["export", "GIT_SSL_NO_VERIFY=true"]
    depth = [f"--depth={git.depth}"] if git.depth else []
    branches = ["--no-single-branch"]
    if git.single_branch:
        branches = ["--single-branch", f"--branch={git.branch}"]
    yield ["run", "git", "clone", "--quiet", *depth, *branches, "--", git.repo, item]
    if git.fetch:
        yield [
            "in_clone",
            "fetch",
            "--quiet",
            "--update-head-ok",
            *depth,
            "--",
            "origin",
            *git.fetch,
        ]
    if git.revision:
        yield ["check_out", git.revision, *depth]
    if not git.disable_submodules:
        yield ["in_clone", "submodule", "--quiet", "update", "--init", "--recursive"]
