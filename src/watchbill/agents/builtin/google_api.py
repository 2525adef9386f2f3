"""Gemini models, through Google's own API or Vertex AI."""

import google.auth
import httpx2
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError
from google.genai import Client
from google.genai.types import HttpOptions
from pydantic_ai import ModelProfile
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.google_cloud import GoogleCloudProvider

from watchbill.agents.builtin.exchange import PLACEHOLDER_KEY
from watchbill.agents.providers.provider_failures import no_cloud_login
from watchbill.agents.turn import Model
from watchbill.config.agents import Api

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def key_headers(key: str) -> dict[str, str]:
    return {"X-Goog-Api-Key": key}


def build(model: Model, base_url: str, http: httpx2.AsyncClient) -> LibraryModel:
    profile = ModelProfile()
    if model.json_schema is not None:
        profile["supports_json_schema_output"] = model.json_schema
    on_vertex = model.api == Api.VERTEX
    version = "v1beta1" if on_vertex else "v1beta"
    options = HttpOptions(base_url=base_url, api_version=version, httpx_async_client=http)
    client = Client(
        vertexai=on_vertex,
        api_key=None if model.cloud_login else PLACEHOLDER_KEY,
        credentials=_login(model) if model.cloud_login else None,
        project=model.project,
        location=model.region if model.project else None,
        http_options=options,
    )
    provider = GoogleCloudProvider(client=client) if on_vertex else GoogleProvider(client=client)
    return GoogleModel(model.name, provider=provider, profile=profile)


def _login(model: Model) -> Credentials:
    try:
        credentials: Credentials = google.auth.default(scopes=[_SCOPE])[0]
    except GoogleAuthError as error:
        raise no_cloud_login(model, "gcloud auth application-default login", error) from error
    return credentials
