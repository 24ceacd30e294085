# Docker, in a virtual machine. Add any other registry that it pulls from.
isolation: vm
template: docker
resources: {memory: 2GiB, disk: 20GiB}
network: {allow: [dockerhub]}
services:
  - {name: docker, user: root, command: dockerd --pidfile /dev/shm/docker.pid}
