# For Traefik's Ingress NGINX provider (see ../../traefik-values.yaml), or ingress-nginx.
apiVersion: v1
kind: List
items:
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata:
      name: backends
      annotations: &streams
        nginx.ingress.kubernetes.io/backend-protocol: GRPCS
        # With these, Traefik checks each service's certificate. ingress-nginx ignores them for gRPC.
        nginx.ingress.kubernetes.io/proxy-ssl-secret: whowhere/whowhere-tls
        nginx.ingress.kubernetes.io/proxy-ssl-verify: "on"
        nginx.ingress.kubernetes.io/proxy-ssl-name: whowhere
        nginx.ingress.kubernetes.io/proxy-ssl-server-name: "on"
        # A stream is one request: it has no size, may be quiet for long, and cannot be sent again.
        nginx.ingress.kubernetes.io/proxy-body-size: "0"
        nginx.ingress.kubernetes.io/proxy-read-timeout: "86400"
        nginx.ingress.kubernetes.io/proxy-send-timeout: "86400"
        nginx.ingress.kubernetes.io/proxy-next-upstream: "off"
        nginx.ingress.kubernetes.io/proxy-connect-timeout: "1"
    spec:
      ingressClassName: nginx
      tls: &tls
        - hosts: [&host whowhere.example.com] # the name that robots dial
          secretName: whowhere-tls
      rules:
        - host: *host
          http:
            paths:
              - path: /whowhere.v1.Tracker/
                pathType: ImplementationSpecific
                backend: {service: {name: tracker, port: {name: grpc}}}
              - path: /whowhere.v1.Detector/
                pathType: ImplementationSpecific
                backend: {service: {name: detector, port: {name: grpc}}}
              - path: /whowhere.v1.Identity/
                pathType: ImplementationSpecific
                backend: {service: {name: identity, port: {name: grpc}}}
              - path: /whowhere.v1.Site/
                pathType: ImplementationSpecific
                backend: {service: {name: identity, port: {name: grpc}}}
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata:
      name: gateway
      annotations:
        <<: *streams
        # The SDK sends a hash of the robot's name with Stream, Watch and Confirm.
        nginx.ingress.kubernetes.io/upstream-hash-by: $http_whowhere_robot
    spec:
      ingressClassName: nginx
      tls: *tls
      rules:
        - host: *host
          http:
            paths:
              - path: /
                pathType: Prefix
                backend: {service: {name: gateway, port: {name: grpc}}}
