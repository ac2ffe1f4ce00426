"""Delivers events to syslog, webhooks, commands and AMQP brokers."""
