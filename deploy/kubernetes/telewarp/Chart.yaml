apiVersion: v2
name: telewarp
description: Telewarp's daemon and device plugin on each GPU node
version: 0.1.0
appVersion: "0.1.0"
