"""OAuth for HTTP servers. The SDK runs the flows and stores the tokens, in a file that only its owner can read."""

import asyncio
from pathlib import Path

from mcp.client.oauth import FileOAuthStore, OAuthApp, RegisteredClient, ServerSettings, UserAuth, authorize_in_browser

from jsrepl.runtime.toolsets.mcp.entry import ServerEntry


def get_token_directory() -> Path:
    # Not under XDG_STATE_HOME: clients pass a server few variables, so it would differ from that of the login shell.
    return Path.home() / ".jsrepl" / "oauth"


async def log_in(name: str, entry: ServerEntry) -> None:
    """Authorizes the server `name` in a browser, and stores its tokens. Raises OAuthError or ValueError."""
    issuer = entry.oauth.issuer
    if entry.oauth.client_id and not issuer:
        issuer = (await _create_auth(name, entry, None).discover()).authorization_server.issuer
        if entry.oauth.client_secret:
            raise ValueError(
                f'the server asks that the client secret be sent to {issuer}. If that is right, add "issuer": '
                f'"{issuer}" to the "oauth" of its entry'
            )
    await authorize_in_browser(_create_auth(name, entry, issuer))


async def load_auth(name: str, entry: ServerEntry) -> UserAuth | None:
    """Returns the auth that sends and refreshes the stored tokens, or None if there are none. It opens no browser."""
    if not await asyncio.to_thread(get_token_directory().exists):
        return None
    tokens = await _create_auth(name, entry, entry.oauth.issuer).get_tokens()
    return _create_auth(name, entry, entry.oauth.issuer or tokens.authorization_server.issuer) if tokens else None


def _create_auth(name: str, entry: ServerEntry, issuer: str | None) -> UserAuth:
    assert entry.url
    oauth, client = entry.oauth, None
    if oauth.client_id and issuer:
        client = RegisteredClient(issuer=issuer, client_id=oauth.client_id, client_secret=oauth.client_secret)
    default_uri = f"http://localhost:{oauth.callback_port}/callback" if oauth.callback_port else None
    redirect_uri = oauth.redirect_uri or default_uri
    settings = ServerSettings(
        client=client,
        scopes=oauth.scopes or entry.scopes,
        redirect_uri=redirect_uri,
        allow_fixed_redirect_uri=redirect_uri is not None,
    )
    store = FileOAuthStore(get_token_directory(), encryption_key=None)
    # The account keeps apart two entries with one URL.
    return OAuthApp("jsrepl", store=store, server_settings={entry.url: settings}).auth(
        entry.url, user_id="local", account=name
    )
