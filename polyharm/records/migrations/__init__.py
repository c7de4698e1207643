"""Brings records of earlier format versions up to the present one."""
