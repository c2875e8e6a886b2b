package covered

func Ingress(isServed bool) string {
	if isServed {
		return "v1"
	}
	return "v1beta1"
}
