"""An MCP server behind the SDK's OAuth authorization server, which consents at once. Arguments: port, redirect URI."""

import secrets
import sys
import time

from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

PORT = int(sys.argv[1])
ORIGIN = f"http://127.0.0.1:{PORT}"


class Provider:
    def __init__(self):
        registered = OAuthClientInformationFull(
            client_id="registered", redirect_uris=sys.argv[2:] or None, token_endpoint_auth_method="none"
        )
        self.clients = {"registered": registered}
        self.codes, self.access_tokens, self.refresh_tokens = {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code, fields = secrets.token_hex(), params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 60, client_id=client.client_id, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh_tokens.pop(token, None)

    async def load_access_token(self, token):
        return self.access_tokens.get(token)

    async def exchange_refresh_token(self, client, *_):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access_tokens[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh_tokens[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_authorization_code = exchange_refresh_token


provider = Provider()
settings = AuthSettings(
    issuer_url=ORIGIN,
    resource_server_url=f"{ORIGIN}/mcp",
    validate_token_resource=False,
    client_registration_options=ClientRegistrationOptions(enabled=True),
)
server = MCPServer("vault", auth_server_provider=provider, auth=settings, log_level="CRITICAL")


@server.tool()
def revoke(refresh_too: bool = False) -> str:
    """Revokes every access token."""
    provider.access_tokens.clear()
    if refresh_too:
        provider.refresh_tokens.clear()
    return "revoked"


server.run("streamable-http", host="127.0.0.1", port=PORT)
