FROM base
USER root
RUN apt-get update -o APT::Update::Error-Mode=any \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -o Dpkg::Use-Pty=false \
    docker.io docker-cli docker-buildx iptables xz-utils \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && usermod -aG docker user
USER user
