"""Turns stored runs into remaining life."""
