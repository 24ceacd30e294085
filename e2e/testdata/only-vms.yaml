# A ceiling that allows all, in virtual machines.
isolation: vm
network: {mode: open}
secrets: [{name: "*"}]
mounts: [{volume: "*", path: /any}]
ingress: {access: public}
