"""Measure reads with a named token and with an OIDC token, beside reads with none. Linux only.

python -m benchmarks.tokens [--rounds N]
"""

import argparse
from pathlib import Path

from benchmarks.corpus import make_corpus, make_profile_id
from benchmarks.measurement import compare_reads, print_read_comparison
from benchmarks.report import print_header
from benchmarks.servers import RunningServer, create_workspace, serve_directory
from directory.server.named_tokens import create_token
from tests.helpers import make_http_client
from tests.oidc_issuer import AUDIENCE, start_issuer

PROFILE_COUNT = 1000
PATHS = [f"/v1/agents/{make_profile_id(index)}/prompt" for index in range(PROFILE_COUNT)]


def fill_caches(server: RunningServer, token: str | None) -> None:
    with make_http_client(server.url, token) as http:
        for path in ["/v1/agents", *PATHS, *PATHS]:
            http.get(path).raise_for_status()


def measure_callers(workspace: Path, round_count: int) -> None:
    """Compare each kind of token with no token. Each has its own server."""
    root = workspace / "project"
    make_corpus(root, PROFILE_COUNT)
    named_token = create_token(workspace / "home", "benchmark", ["read"], lifetime_days=1)
    (workspace / "home" / "oidc-scopes.yaml").write_text("emails: {ana@example.com: [read]}\n")
    with (
        start_issuer() as issuer,
        serve_directory(root) as open_server,
        serve_directory(root) as named_server,
        serve_directory(root, "--oidc-issuer", issuer.url, "--oidc-audience", AUDIENCE) as oidc_server,
    ):
        callers = {"a named token": (named_server, named_token), "an OIDC token": (oidc_server, issuer.sign_token())}
        fill_caches(open_server, None)
        for label, (server, token) in callers.items():
            fill_caches(server, token)
            comparison = compare_reads(server.build_load(PATHS, token), open_server.build_load(PATHS), round_count)
            print_read_comparison(f"prompts with {label}", comparison, "no token", target="≥ 0.9")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=41)
    round_count = parser.parse_args().rounds
    print_header()
    with create_workspace() as workspace:
        measure_callers(workspace, round_count)


if __name__ == "__main__":
    main()
