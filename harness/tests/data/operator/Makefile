# An operator's Makefile, with a target for each way of wrapping a test tool. Only 1.19 and later serve v1 Ingress.
GOFLAGS ?= -tags=operator
.PHONY: specs

test:
	KUBEBUILDER_ASSETS="$$(bin/setup-envtest use 1.23)" go test ./controller -coverprofile cover.out

test-e2e:
	kind get clusters | grep -q e2e || kind create cluster --name e2e
	kind load docker-image operator:dev --name e2e
	kubectl --context kind-e2e version
	go test ./e2e
	kind delete cluster --name e2e

# The operator: it makes a ConfigMap for each Widget.
run:
	kubectl get widgets --watch -o custom-columns=:.metadata.name --no-headers | xargs -n 1 kubectl create configmap

once.done:
	pytest test_api.py -k core
	touch once.done

once: once.done
	kubectl version

rows:
	pytest test_api.py

cache:
	go vet $(GOFLAGS) ./api
	go test $(GOFLAGS) ./api

go-with-own-flags:
	GOFLAGS=-tags=operator go test -v ./api | tee /dev/null

go-by-path:
	$$(go env GOROOT)/bin/go test $(GOFLAGS) ./api >/dev/null || true

only-compiles:
	kubectl version
	go test -c -o /dev/null ./skipping
	go test -list . ./skipping

unbuilt:
	pytest test_api.py -k core
	go test ./missing >/dev/null 2>&1 || true

subtests-skipped:
	go test ./skipping

specs:
	go test ./specs

specs-skipped:
	RECORDING=skipped go test ./specs

swallowed:
	PYTHONPATH=. pytest test_api.py >/dev/null || true

several-calls:
	pytest test_api.py --collect-only
	pytest test_api.py -k nothing || true
	env -u KUBECONFIG pytest test_api.py -k core
	go test ./covered

script-after-units:
	pytest test_api.py -k offline
	kubectl create configmap made-by-a-script

version-manager:
	PATH="$${PATH%%:*}:$$PWD/shims:$${PATH#*:}" go test $(GOFLAGS) ./api

go-run:
	test "$$(go run ./hack)" = generated
	pytest test_api.py -k core

tests-ask-nothing:
	kubectl version
	pytest test_api.py -k offline

kind:
	kubectl version
	kind create cluster --name e2e --kubeconfig e2e.kubeconfig
	kind load docker-image operator:dev --name e2e
	KUBECONFIG=e2e.kubeconfig pytest test_api.py
	kind delete cluster --name e2e

two-clusters:
	kind create cluster --name hub
	-kind create cluster --name spoke
	pytest test_api.py -k core

turns-away:
	kubectl version
	kubectl config set-cluster other --server=$(OTHER_SERVER)
	kubectl config set-context other --cluster=other
	kubectl config use-context other
	-pytest test_api.py

kubectl-elsewhere:
	pytest test_api.py -k core
	kubectl --server=$(OTHER_SERVER) get --raw /version

other-server:
	pytest test_api.py -k core
	tools/kube-apiserver --etcd-servers=none

ginkgo-by-path:
	tools/ginkgo || true

own-report-flags:
	ginkgo --junit-report=r.xml --output-dir=out

kuttl:
	kubectl kuttl test | cat
