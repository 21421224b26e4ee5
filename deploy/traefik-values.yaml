# Values for Traefik's Helm chart, 3.7 or later, in the namespace "traefik".
providers:
  kubernetesIngress:
    enabled: false
  kubernetesIngressNGINX:
    enabled: true
additionalArguments:
  # By default Traefik ends every request, and so every stream, after 60 s.
  - --entryPoints.websecure.transport.respondingTimeouts.readTimeout=0
  # By default it may send robots to a gateway that is gone for 2 s more.
  - --providers.providersThrottleDuration=100ms
