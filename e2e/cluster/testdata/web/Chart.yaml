apiVersion: v2
name: web
description: Two web servers, for the tests of the tests' cluster
version: 1.0.0
