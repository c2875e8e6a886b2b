apiVersion: v2
name: cellar
version: 0.1.0
appVersion: 2.4.0
