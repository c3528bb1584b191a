"""Comparing a kernel's outputs with the golden's."""
