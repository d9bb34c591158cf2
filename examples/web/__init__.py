"""A page that runs models in the browser, and its server."""
