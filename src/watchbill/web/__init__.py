"""The console and the HTTP API. This file and `credentials` import no web library."""
