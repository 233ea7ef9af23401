package httpapi

func (a *api) addArtifactRoutes() {}
