# Docker, in a virtual machine. Give it a network that allows the registries that it pulls from.
isolation: vm
template: docker
resources: {memory: 2GiB, disk: 20GiB}
services:
  - {name: docker, user: root, command: dockerd --pidfile /dev/shm/docker.pid}
