"""From C text to modules, bundles and wheels."""
