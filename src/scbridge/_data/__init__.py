import logging

#: A child of scvi-tools' logger, so that `scvi.settings.verbosity` applies.
logger = logging.getLogger("scvi.scbridge")
