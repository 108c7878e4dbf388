"""The `jsrepl` logger. Above DEBUG, a message holds no cell text and no data."""

__lazy_modules__ = ["logging"]

import logging


def get_logger() -> logging.Logger:
    return logging.getLogger("jsrepl")
